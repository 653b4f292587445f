"""The output layer of Sc-GCN and GSAN."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from hdsbench import Graph, nn

Alpha = Annotated[float, Field(ge=0)]


class ResidualConv(torch.nn.Module):
    """(I + α AD⁻¹) / (1 + α) · H W + b, a weak low-pass filter. b starts at U(±1/√classes)."""

    def __init__(self, weight: torch.nn.Parameter, alpha: float) -> None:
        super().__init__()
        self.weight, self.alpha = weight, alpha
        self.bias = nn.uniform(weight.shape[1], bound=weight.shape[1] ** -0.5)

    def forward(self, graph: Graph, h: Tensor) -> Tensor:
        z = nn.matmul(h, self.weight)
        coefficients = [1 / (1 + self.alpha), self.alpha / (1 + self.alpha)]
        return graph.adjacency("columns").polynomial(coefficients, z) + self.bias
