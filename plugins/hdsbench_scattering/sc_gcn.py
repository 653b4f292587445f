"""Sc-GCN: Min, Wenkel and Wolf, Scattering GCN (2020).

    B_c = Âᶜ X W_c + b_c  (c = 1, 2, 3),   B_4 = Φ_a(X W_4) + b_4,   B_5 = Φ_b(X W_5) + b_5
    Z = ResidualConv(drop(|B_1 ‖ … ‖ B_5|^power))

Φ applies a path of wavelets of T_rw: Ψⱼ for (j,), and Ψₖ|Ψⱼ·| for (j, k). The defaults are the
authors' for Cora. Their L1 penalty is omitted, since in their code it affects only the output bias.
The biases are initialised randomly: at zero, the fourth power would have almost no gradient.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, Schedule, nn
from hdsbench_scattering.residual import Alpha, ResidualConv
from hdsbench_scattering.transform import apply_wavelet, build_diffusion_operator

WaveletPath = Annotated[tuple[Annotated[int, Field(ge=0, le=10)], ...], Field(min_length=1)]


class ScGCN(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        low_width: Count = 10,
        width_a: Count = 13,
        width_b: Count = 25,
        path_a: WaveletPath = (1,),
        path_b: WaveletPath = (3,),
        power: Count = 4,
        alpha: Alpha = 0.5,
        dropout: Rate = 0.9,
    ) -> None:
        super().__init__()
        self.widths = [low_width, low_width, low_width, width_a, width_b]
        self.paths, self.power = (path_a, path_b), power
        weights: list[Tensor] = [nn.glorot(in_features, width) for width in self.widths]
        biases: list[Tensor] = [nn.uniform(width, bound=width**-0.5) for width in self.widths]
        self.weight = torch.nn.Parameter(torch.cat(weights, 1))
        self.bias = torch.nn.Parameter(torch.cat(biases))
        self.dropout = nn.Dropout(dropout)
        head_weight = nn.uniform(sum(self.widths), out_features, bound=out_features**-0.5)
        self.head = ResidualConv(head_weight, alpha)

    def forward(self, graph: Graph) -> Tensor:
        channels = list(nn.matmul(graph.features, self.weight).split(self.widths, 1))
        low_pass = graph.adjacency("symmetric", True)
        for c in range(3):
            channels[c] = low_pass.polynomial([0] * (c + 1) + [1], channels[c])
        for c, path in enumerate(self.paths, start=3):
            for order, j in enumerate(path):
                signal = channels[c].abs() if order else channels[c]
                channels[c] = apply_wavelet(build_diffusion_operator(graph), signal, j)
        h = torch.cat(channels, 1) + self.bias
        # torch has fast kernels for powers up to the third only.
        h = h.abs() ** self.power if self.power % 2 else h.square() ** (self.power // 2)
        return self.head(graph, self.dropout(h))

    def lr_factor(self, schedule: Schedule) -> Tensor:
        return torch.pow(0.9, schedule.epoch // 50)


_PATHS = [(1,), (2,), (3,), (1, 2), (1, 3), (2, 3)]

MODEL = Model(
    "sc-gcn",
    ScGCN,
    description="Scattering GCN (Min et al. 2020)",
    groups=["scattering"],
    defaults={"lr": 0.005, "weight_decay": 0.0, "row_normalize": "scaled"},
    space={
        "low_width": [10, 20, 40],
        "width_a": (5, 60),
        "width_b": (5, 60),
        "path_a": _PATHS,
        "path_b": _PATHS,
        "power": [1, 2, 4],
        "alpha": (0.05, 1.0),
        "dropout": (0.5, 0.95),
        "lr": (2e-3, 5e-2),
        "weight_decay": [0.0, 1e-5, 1e-4, 1e-3],
    },
)
