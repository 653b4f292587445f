"""GCNII: Chen et al., Simple and Deep Graph Convolutional Networks (2020).

    H⁰ = ReLU(drop(X) W₀ + b₀),      Z = drop(Hᴸ) W + b
    Hˡ = ReLU(((1 - α) Â drop(Hˡ⁻¹) + α H⁰) ((1 - βₗ) I + βₗ Wˡ)),      βₗ = ln(λ/l + 1)

λ is `theta`, as in PyG. `conv_weight_decay` applies to W¹ … Wᴸ, and `weight_decay` to the other
parameters. The defaults are the authors' for Cora, but with 32 layers instead of 64, for cost.
"""

from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, nn


class GCNII(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        layers: Count = 32,
        alpha: Annotated[float, Field(ge=0, le=1)] = 0.1,
        theta: PositiveFloat = 0.5,
        dropout: Rate = 0.6,
        conv_weight_decay: NonNegativeFloat = 0.01,
    ) -> None:
        super().__init__()
        self.alpha, self.theta, self.conv_weight_decay = alpha, theta, conv_weight_decay
        self.embed, self.head = nn.Linear(in_features, hidden), nn.Linear(hidden, out_features)
        self.weights = nn.uniform(layers, hidden, hidden, bound=hidden**-0.5)
        self.dropout = nn.Dropout(dropout)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": [self.weights], "weight_decay": self.conv_weight_decay}]

    def forward(self, graph: Graph) -> Tensor:
        h = self.embed(self.dropout(graph.features)).relu()
        adjacency, initial = graph.adjacency("symmetric", True) * (1 - self.alpha), self.alpha * h
        for weight in self.mix_with_identity():
            h = nn.matmul(adjacency @ self.dropout(h) + initial, weight).relu()
        return self.head(self.dropout(h))

    def mix_with_identity(self) -> Tensor:
        """Return (1 - βₗ) I + βₗ Wˡ for all layers, [layers, hidden, hidden]."""
        layers, hidden, _ = self.weights.shape
        options: dict[str, Any] = {"dtype": self.weights.dtype, "device": self.weights.device}
        betas = (self.theta / torch.arange(1, layers + 1, **options)).log1p()[:, None, None]
        return (1 - betas) * torch.eye(hidden, **options) + betas * self.weights


MODEL = Model(
    "gcnii",
    GCNII,
    description="A deep GCN with initial residuals and identity mapping (Chen et al. 2020)",
    groups=["baselines", "strong"],
    tasks=["node"],
    defaults={"row_normalize": "scaled"},
    space={
        "layers": [8, 16, 32, 64],
        "hidden": [64, 128],
        "alpha": [0.1, 0.2, 0.5],
        "theta": [0.5, 1.0, 1.5],
        "dropout": (0.4, 0.8),
        "conv_weight_decay": [5e-4, 0.01],
    },
)
