"""GPR-GNN: Chien et al., Adaptive Universal Generalized PageRank Graph Neural Network (2021).

    Z = Σₖ γₖ Âᵏ drop(MLP(X)),      k = 0 … `steps`

γ is learned without weight decay, and starts at APPNP's coefficients for `alpha`. The dropout after
the MLP has the rate `propagation_dropout`.

The sizes and `alpha` are the authors'. Their `lr` (0.01), `weight_decay` (5e-4), row normalisation
and `propagation_dropout` (0.5) gave lower validation scores than these defaults.
"""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, nn
from hdsbench_baselines.appnp import APPNP


class GPRGNN(APPNP):
    reported = ("gamma",)

    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        steps: Count = 10,
        alpha: Annotated[float, Field(ge=0, le=1)] = 0.1,
        dropout: Rate = 0.5,
        propagation_dropout: Rate = 0.0,
    ) -> None:
        super().__init__(in_features, out_features, hidden, steps, alpha, dropout)
        self.gamma = torch.nn.Parameter(torch.tensor(self.coefficients))
        self.dropout = nn.Dropout(propagation_dropout)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": [self.gamma], "weight_decay": 0.0}]

    def forward(self, graph: Graph) -> Tensor:
        powers = [self.dropout(self.mlp(graph))]
        while len(powers) < len(self.gamma):
            powers.append(graph.propagate(powers[-1]))
        return torch.tensordot(self.gamma, torch.stack(powers), 1)


MODEL = Model(
    "gprgnn",
    GPRGNN,
    description="An MLP filtered by a learned polynomial of the adjacency (Chien et al. 2021)",
    groups=["baselines", "strong"],
    tasks=["node"],
    defaults={"lr": 0.02, "weight_decay": 0.01},
    developed_on=["cora", "wisconsin"],
    space={
        "alpha": [0.1, 0.2, 0.5, 0.9, 1.0],
        "hidden": [32, 64, 128],
        "dropout": (0.2, 0.8),
        "propagation_dropout": (0.0, 0.8),
    },
)
