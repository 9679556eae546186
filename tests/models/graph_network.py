"""A graph classifier, whose time goes on lookups and sums."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

NODES, EDGES, GRAPHS, FIELDS, VOCABULARY, WIDTH, LAYERS, CLASSES = 256, 1024, 8, 3, 128, 64, 2, 10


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
            return torch.randint(bound, sizes)

        return Batch(
            features=ids(VOCABULARY, FIELDS, NODES),
            senders=ids(NODES, EDGES),
            receivers=ids(NODES, EDGES),
            edge_kinds=ids(VOCABULARY, EDGES),
            graph_of_node=torch.randint(GRAPHS, (NODES,)).sort().values,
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
        graphs = x.new_zeros(len(batch.labels), WIDTH).index_add_(0, batch.graph_of_node, x)
        return F.cross_entropy(self.head(graphs), batch.labels)
