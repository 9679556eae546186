"""Counts one training step of a graph network on the simulator, for stock and for each mode."""

import copy
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import surefoot
import surefoot_simulator

NODES, EDGES, GRAPHS, FIELDS, VOCABULARY, WIDTH, LAYERS, CLASSES = 1024, 4096, 32, 8, 128, 64, 3, 10


@dataclass
class Batch:
    features: Tensor
    senders: Tensor
    receivers: Tensor
    edge_kinds: Tensor
    graph_of_node: Tensor
    labels: Tensor

    @staticmethod
    def random() -> "Batch":
        def ids(bound: int, *sizes: int) -> Tensor:
            return torch.randint(bound, sizes).cuda()

        return Batch(
            features=ids(VOCABULARY, FIELDS, NODES),
            senders=ids(NODES, EDGES),
            receivers=ids(NODES, EDGES),
            edge_kinds=ids(VOCABULARY, EDGES),
            graph_of_node=ids(GRAPHS, NODES).sort().values,
            labels=ids(CLASSES, GRAPHS),
        )


class GraphClassifier(nn.Module):
    """Embeds each node's fields, passes messages along typed edges, and sums over each graph."""

    def __init__(self) -> None:
        super().__init__()
        self.fields = nn.ModuleList(nn.Embedding(VOCABULARY, WIDTH) for _ in range(FIELDS))
        self.edges = nn.ModuleList(nn.Embedding(VOCABULARY, WIDTH) for _ in range(LAYERS))
        self.updates = nn.ModuleList(nn.Linear(2 * WIDTH, WIDTH) for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, batch: Batch) -> Tensor:
        fields = [table(ids) for table, ids in zip(self.fields, batch.features, strict=True)]
        x = torch.stack(fields).mean(0)
        for edge, update in zip(self.edges, self.updates, strict=True):
            messages = x[batch.senders] * edge(batch.edge_kinds)
            received = torch.zeros_like(x).index_add_(0, batch.receivers, messages)
            x = update(torch.cat((x, received), 1)).tanh()
        graphs = x.new_zeros(GRAPHS, WIDTH).index_add_(0, batch.graph_of_node, x)
        return F.cross_entropy(self.head(graphs), batch.labels)


@dataclass
class Step:
    passes: surefoot_simulator.Report  # forward and backward
    update: surefoot_simulator.Report  # the optimizer
    gradients: Tensor


def train(model: nn.Module, batch: Batch, side: AbstractContextManager[None]) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with side:
        batch.labels[batch.labels[:1]]  # the first checked call of a process makes the fault slots
    with side:
        with surefoot_simulator.counting() as passes:
            model(batch).backward()
        with surefoot_simulator.counting() as update:
            optimizer.step()
    gradients = [p.grad.flatten().cpu() for p in model.parameters() if p.grad is not None]
    return Step(passes, update, torch.cat(gradients))


def waits_of_fallbacks() -> int:
    """Matrix products run on the CPU here, and wait for copies that a GPU would not make."""
    total = 0
    for rows, inputs, outputs, count in (
        (NODES, 2 * WIDTH, WIDTH, LAYERS),
        (GRAPHS, WIDTH, CLASSES, 1),
    ):
        layer = nn.Linear(inputs, outputs).cuda()
        x = torch.zeros(rows, inputs, device="cuda", requires_grad=True)
        with surefoot_simulator.counting() as report:
            layer(x).tanh().sum().backward()
        total += count * report.host_waits
    return total


def main() -> None:
    if not surefoot_simulator.active():
        sys.exit("only the simulator counts")
    torch.manual_seed(0)
    model, batch = GraphClassifier().cuda(), Batch.random()
    sides: dict[str, AbstractContextManager[None]] = {
        "stock": nullcontext(),
        "strict": surefoot.guard("strict"),
        "deferred": surefoot.guard("deferred"),
    }
    steps = {name: train(copy.deepcopy(model), batch, side) for name, side in sides.items()}
    fallbacks = waits_of_fallbacks()
    print("A training step of a graph network, less its matrix products. Counted, not timed.\n")
    print("| mode | launches | waits in the passes | waits at the optimizer | cost, 1000 sectors |")
    print("| --- | --: | --: | --: | --: |")
    for name, step in steps.items():
        torch.testing.assert_close(step.gradients, steps["stock"].gradients, rtol=1e-3, atol=1e-5)
        launches = step.passes.launches + step.update.launches
        waits = f"{step.passes.host_waits - fallbacks} | {step.update.host_waits}"
        cost = step.passes.cost + step.update.cost
        print(f"| {name} | {launches} | {waits} | {cost / 1000:.0f} |")


if __name__ == "__main__":
    main()
