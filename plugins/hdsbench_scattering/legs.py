"""LEGS: Tong et al., Data-Driven Learning of Geometric Scattering Networks (2021).

GS-SVM's scattering moments, with J = `scales` learned wavelets and a dense head:

    Ψⱼ = Σₜ Θⱼₜ T_rwᵗ,   t = 0 … 2ᴶ
    U = X ‖ |Ψⱼ X| ‖ |Ψₖ |Ψⱼ X||   for 1 ≤ j < k ≤ J,   Z = MLP(BN(asinh(moments(U))))

The moments are each column's mean, variance, skewness and excess kurtosis over a graph's nodes.
As in the authors' code, Θ is unconstrained and starts at the dyadic wavelets; the paper passes it
through a softmax. The head is ours. asinh compresses the kurtosis of a rare label, which grows with
the graph's size, and BN and the dropout were selected on MUTAG's validation graphs.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, nn
from hdsbench_scattering.transform import build_diffusion_operator

# Added to the variance, so a constant column has skewness 0, kurtosis -3 and finite gradients.
VARIANCE_EPS = 1e-6


def apply_learned_wavelets(graph: Graph, theta: Tensor, x: Tensor) -> tuple[Tensor, ...]:
    """Return |Ψx| for the wavelet of each row of `theta` [wavelets, powers]."""
    diffused = [x]
    for _ in range(theta.shape[1] - 1):
        diffused.append(build_diffusion_operator(graph) @ diffused[-1])
    return torch.tensordot(theta, torch.stack(diffused), 1).abs().unbind()


def pool_moments(graph: Graph, u: Tensor) -> Tensor:
    """Map `u` [nodes, width] to its four moments [graphs, 4 × width], differentiably."""
    mean = graph.pool(u, "mean")
    centered = u - mean.repeat_interleave(graph.sizes, 0, output_size=graph.num_nodes)
    squared = centered * centered
    variance, third, fourth = (
        graph.pool(power, "mean") for power in (squared, squared * centered, squared * squared)
    )
    scale = (variance + VARIANCE_EPS).rsqrt()
    return torch.cat([mean, variance, third * scale**3, fourth * scale**4 - 3], 1)


class LEGS(torch.nn.Module):
    reported = ("theta",)

    def __init__(
        self,
        in_features: int,
        out_features: int,
        scales: Annotated[int, Field(ge=2, le=6)] = 4,
        hidden: Count = 64,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        powers, times = torch.eye(2**scales + 1), 2 ** torch.arange(scales + 1)
        self.theta = torch.nn.Parameter(powers[times[:-1]] - powers[times[1:]])
        width = 4 * (1 + scales * (scales + 1) // 2) * in_features
        self.head = torch.nn.Sequential(
            nn.BatchNorm(width),
            nn.Linear(width, hidden),
            torch.nn.LeakyReLU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, out_features),
        )

    def forward(self, graph: Graph) -> Tensor:
        first_order = apply_learned_wavelets(graph, self.theta, graph.x)
        signals = [graph.x, *first_order]
        for j, signal in enumerate(first_order[:-1]):
            signals += apply_learned_wavelets(graph, self.theta[j + 1 :], signal)
        return self.head(pool_moments(graph, torch.cat(signals, 1)).asinh())

    def parameter_groups(self) -> list[dict[str, object]]:
        return [{"params": [self.theta], "weight_decay": 0.0}]


MODEL = Model(
    "legs",
    LEGS,
    description="Learnable geometric scattering (Tong et al. 2021)",
    groups=["scattering"],
    tasks=["graph"],
    developed_on=["mutag"],
    defaults={"lr": 1e-3, "weight_decay": 0.0, "batch_size": 32},
    space={"scales": [3, 4, 5], "hidden": [32, 64, 128], "dropout": (0.0, 0.7), "lr": (1e-4, 1e-2)},
)
