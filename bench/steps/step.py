"""One step of a model: a forward pass and, if it trains, a backward pass and AdamW."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bench.sides import Side


@dataclass
class Model:
    module: nn.Module  # it trains if it is in training mode
    forward: Callable[[], Tensor]  # on a batch of its own, to the loss or the logits
    autocasts: bool = False  # to bfloat16
    labelled: float = 1  # the share of the labels that are not `ignore_index`


class Steps:
    """The learning rate is 0, so that the sides can share the weights and compare results."""

    def __init__(self, model: Model):
        self.model, self.optimizer = model, None
        if model.module.training:
            self.optimizer = torch.optim.AdamW(model.module.parameters(), lr=0, fused=True)
            for weight in model.module.parameters():
                weight.grad = torch.zeros_like(weight)
            self.optimizer.step()  # which allocates its state

    def on(self, side: Side) -> Callable[[], Tensor]:
        forward = side.wrap(self.model.forward)

        def step() -> Tensor:
            self.model.module.zero_grad()
            with (
                torch.set_grad_enabled(self.model.module.training),
                torch.autocast("cuda", torch.bfloat16, enabled=self.model.autocasts),
            ):
                result: Tensor = forward()
            if self.optimizer:
                result.backward()
                self.optimizer.step()
            return result.detach()

        return step
