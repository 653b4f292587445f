"""GSAN: Min, Wenkel and Wolf, Geometric Scattering Attention Networks (2021).

Each head computes per-node attention over three low-pass and three band-pass channels:

    Y = drop(X) W,   B = (ÂY, Â²Y, Â³Y, |Ψ₁Y|, |Ψ₂Y|, |Ψ₃Y|)
    α_c = softmax_c LeakyReLU_0.1(aᵀ[Y ‖ B_c]),   head = ReLU(⅙ Σ_c α_c B_c)
    Z = ResidualConv(drop(head₁ ‖ head₂ ‖ …))

This is the model as the paper describes it. The authors' code reshapes its tensors so that a
node's scores come from other nodes' rows, so the published results are not expected to match.
"""

import torch
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, nn
from hdsbench_scattering.residual import Alpha, ResidualConv
from hdsbench_scattering.transform import apply_wavelets, build_diffusion_operator

GAIN = 1.414


class GSAN(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 16,
        heads: Count = 4,
        alpha: Alpha = 0.2,
        dropout: Rate = 0.6,
    ) -> None:
        super().__init__()
        weights: list[Tensor] = [nn.glorot(in_features, hidden, gain=GAIN) for _ in range(heads)]
        self.weight = torch.nn.Parameter(torch.cat(weights, 1))
        bound = GAIN * (6 / (2 * hidden + 1)) ** 0.5
        # The two halves of a, for Y and for B.
        self.attention = nn.uniform(2, heads, hidden, bound=bound)
        self.dropout = nn.Dropout(dropout)
        self.head = ResidualConv(nn.glorot(heads * hidden, out_features, gain=GAIN), alpha)

    def forward(self, graph: Graph) -> Tensor:
        y = nn.matmul(self.dropout(graph.features), self.weight)
        low_pass = [y]
        for _ in range(3):
            low_pass.append(graph.propagate(low_pass[-1]))
        responses = apply_wavelets(build_diffusion_operator(graph), y, (1, 2, 3))
        band_pass = [response.abs() for _, response in responses]
        input_attention, channel_attention = self.attention
        head_shape = input_attention.shape
        # [6, nodes, heads, hidden]
        channels = torch.stack(low_pass[1:] + band_pass).unflatten(2, head_shape)
        input_scores = (y.unflatten(1, head_shape) * input_attention).sum(-1)
        scores = input_scores + (channels * channel_attention).sum(-1)
        weights = torch.nn.functional.leaky_relu(scores, 0.1).softmax(0) / len(channels)
        h = (weights[..., None] * channels).sum(0).relu().flatten(1)
        return self.head(graph, self.dropout(h))


MODEL = Model(
    "gsan",
    GSAN,
    description="Geometric scattering attention network (Min et al. 2021)",
    groups=["scattering"],
    defaults={"lr": 0.01, "weight_decay": 3e-5, "row_normalize": "scaled"},
    space={
        "heads": [2, 4, 8, 16],
        "hidden": [16, 32, 64],
        "alpha": (0.05, 1.0),
        "dropout": (0.3, 0.9),
        "lr": (1e-3, 2e-2),
        "weight_decay": (1e-6, 1e-3),
    },
)
