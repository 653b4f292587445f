"""APPNP: Gasteiger et al., Predict then Propagate (2019).

    H = MLP(X),   Z⁰ = H,   Zᵏ⁺¹ = (1 - α) Â Zᵏ + α H,   Z = Z^steps

The defaults are those of PyG's benchmark, which later papers quote. Unlike the authors' code, it
has biases and applies weight decay to all weights. No dropout is applied to Â.
"""

from typing import Annotated

import torch
from pydantic import Field

from hdsbench import Count, Graph, Model, Rate
from hdsbench_baselines.mlp import MLP


class APPNP(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        steps: Count = 10,
        alpha: Annotated[float, Field(ge=0, le=1)] = 0.1,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        self.coefficients = [alpha * (1 - alpha) ** k for k in range(steps)]
        self.coefficients.append((1 - alpha) ** steps)
        self.mlp = MLP(in_features, out_features, hidden, dropout=dropout)

    def forward(self, graph: Graph) -> torch.Tensor:
        return graph.adjacency("symmetric", True).polynomial(self.coefficients, self.mlp(graph))


MODEL = Model(
    "appnp",
    APPNP,
    description="An MLP smoothed by personalised PageRank (Gasteiger et al. 2019)",
    groups=["baselines"],
    defaults={"row_normalize": "scaled"},
    space={
        "alpha": [0.05, 0.1, 0.2, 0.5, 0.9],
        "steps": [5, 10, 20],
        "hidden": [32, 64, 128],
        "dropout": (0.2, 0.8),
    },
)
