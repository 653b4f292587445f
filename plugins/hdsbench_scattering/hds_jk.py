"""HDS-JK: a model that hdsbench introduces. It is not from the HDS-GNN paper.

Every level of a dyadic diffusion, the undiffused one included, has a skip connection to the output
(jumping knowledge), so that no final convolution smooths a node's signal:

    Y₀ = drop(ReLU(drop(X) W₀ + b₀)) W₁ + b₁,    Yⱼ = Â^(2ʲ⁻¹) Y₀  for j = 1 … J
    Z = Σⱼ γⱼ Yⱼ + (1/J) Σⱼ |Yⱼ₋₁ - Yⱼ| Θⱼ

The differences are the wavelet responses of Y₀ under Â. All levels share W₁: with a head for each,
the undiffused level fits a small training set first, and the graph is not used. γ is unconstrained,
so that a level can have a negative weight. γ₀ is initialised to `own`, each other γⱼ to
(1 - `own`) / J, and Θ to zero.
"""

from itertools import pairwise
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, nn


class HDSJK(torch.nn.Module):
    reported = ("gamma",)

    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        scales: Annotated[int, Field(ge=1, le=10)] = 4,
        own: Annotated[float, Field(ge=0, le=1)] = 0.2,
        dropout: Rate = 0.7,
        input_dropout: Rate = 0.6,
    ) -> None:
        super().__init__()
        self.scales = scales
        self.embed, self.head = nn.Linear(in_features, hidden), nn.Linear(hidden, out_features)
        self.dropout, self.input_dropout = nn.Dropout(dropout), nn.Dropout(input_dropout)
        self.gamma = torch.nn.Parameter(torch.tensor([own] + [(1 - own) / scales] * scales))
        self.theta = torch.nn.Parameter(torch.zeros(scales * out_features, out_features))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": [self.gamma], "weight_decay": 0.0}]

    def forward(self, graph: Graph) -> Tensor:
        h = self.dropout(self.embed(self.input_dropout(graph.features)).relu())
        levels, adjacency = [self.head(h)], graph.adjacency("symmetric", True)
        for j in range(self.scales):
            levels.append(adjacency.polynomial([0.0] * 2 ** max(j - 1, 0) + [1.0], levels[-1]))
        bands = torch.cat([finer - coarser for finer, coarser in pairwise(levels)], 1)
        terms = (gamma * level for gamma, level in zip(self.gamma, levels, strict=True))
        return sum(terms, start=bands.abs() @ self.theta / self.scales)


MODEL = Model(
    "hds-jk",
    HDSJK,
    description="Our own model, not the paper's: every diffusion scale jumps to the output",
    groups=["scattering"],
    defaults={"lr": 0.02, "weight_decay": 0.01},
    space={
        "hidden": [32, 64, 128],
        "scales": [2, 3, 4, 5],
        "own": [0.1, 0.2, 0.5, 0.9],
        "dropout": (0.2, 0.8),
        "input_dropout": (0.0, 0.8),
    },
    # cornell-2021 has Texas's features and labels.
    developed_on=[
        "texas",
        "cornell-2021",
        "cora",
        "synthetic-homophilous",
        "synthetic-heterophilous",
    ],
)
