"""HDS-GNN: Zhang et al., Hierarchical Diffusion Scattering Graph Neural Network (2022).

Layer l concatenates a graph convolution with the scattering paths of length l over Ψ₀ … Ψ_(J-1):

    Fˡ = ‖_p ω[last filter of p] U_p X,   F⁰ = H⁰ = X
    Hˡ⁺¹ = drop(ReLU(Fˡ Θˡ + bˡ)) ‖ drop(ReLU(Conv(Hˡ))),   Z = Â Hᴸ W + b

J is `scales` and L is `layers`. The scale weights ω are global, or one vector for each layer;
without `scale_weights` they are fixed at 1.

This follows the authors' code where it differs from the paper. They publish no settings, so the
defaults are hdsbench's, and their plateau scheduler, whose settings are also unknown, is omitted.
Two layers have better validation scores than three. The layer-wise models default to three, since
with two they equal the global ones.
"""

from itertools import product
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, nn, precomputed
from hdsbench_scattering.transform import Operator, build_diffusion_operator, compute_scattering


@precomputed
def compute_scattering_blocks(
    graph: Graph, operator: Operator, scales: int, layers: int
) -> list[Tensor]:
    """For each path length from 1 and each filter j, concatenate the paths that end in j."""
    groups = [
        [(*prefix, j) for prefix in product(range(scales), repeat=depth)]
        for depth in range(layers - 1)
        for j in range(scales)
    ]
    blocks = compute_scattering(build_diffusion_operator(graph, operator, True), graph.x, groups)
    return [block.flatten(1) for block in blocks]


class ScatteringProjection(torch.nn.Module):
    """FΘ + b. ω scales each block's product with Θ, so that F is never copied."""

    def __init__(self, block_width: int, scales: int, hidden: int) -> None:
        super().__init__()
        bound = (scales * block_width) ** -0.5
        self.block_projections = torch.nn.ModuleList(
            nn.Projection(block_width, hidden, bound) for _ in range(scales)
        )
        self.bias = nn.uniform(hidden, bound=bound)

    def forward(self, blocks: list[Tensor], omega: Tensor) -> Tensor:
        terms = zip(omega, blocks, self.block_projections, strict=True)
        products = (weight * projection(block) for weight, block, projection in terms)
        return sum(products, start=self.bias)


class HDSGCN(torch.nn.Module):
    layerwise = False
    reported = ("omega",)

    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        scales: Annotated[int, Field(ge=1, le=10)] = 3,
        layers: Annotated[int, Field(ge=1, le=10)] = 2,
        operator: Operator = "rw",
        dropout: Rate = 0.7,
        scale_weights: bool = True,
    ) -> None:
        super().__init__()
        self.operator, self.scales = operator, scales
        self.embed = nn.Linear(in_features, hidden)
        self.projections = torch.nn.ModuleList(
            ScatteringProjection(scales**depth * in_features, scales, hidden)
            for depth in range(layers - 1)
        )
        self.omega = nn.uniform(layers - 1 if self.layerwise else 1, scales, bound=scales**-0.5)
        if not scale_weights:
            self.omega.requires_grad_(False).fill_(1)
        self.convs = torch.nn.ModuleList(
            self.create_conv(2 * hidden if depth else in_features, hidden, dropout)
            for depth in range(layers)
        )
        self.head = nn.GraphConv(2 * hidden, out_features)
        self.dropout = nn.Dropout(dropout)

    def create_conv(self, in_features: int, hidden: int, dropout: float) -> torch.nn.Module:
        return nn.GraphConv(in_features, hidden)

    def forward(self, graph: Graph) -> Tensor:
        h = graph.features
        scattering_outputs = [self.embed(h)]
        blocks = compute_scattering_blocks(graph, self.operator, self.scales, len(self.convs))
        for depth, projection in enumerate(self.projections):
            layer_blocks = blocks[depth * self.scales :][: self.scales]
            omega = self.omega[depth if self.layerwise else 0]
            scattering_outputs.append(projection(layer_blocks, omega))
        for scattering_output, conv in zip(scattering_outputs, self.convs, strict=True):
            h = self.dropout(torch.cat([scattering_output, conv(graph, h)], 1).relu())
        return self.head(graph, h)


class HDSGAT(HDSGCN):
    def create_conv(self, in_features: int, hidden: int, dropout: float) -> torch.nn.Module:
        return nn.GraphAttention(in_features, hidden, heads=3, dropout=dropout, concat=False)


class LayerwiseHDSGCN(HDSGCN):
    layerwise = True


class LayerwiseHDSGAT(HDSGAT):
    layerwise = True


MODELS = [
    Model(
        name,
        model_class,
        description=f"HDS-GNN on {backbone}, {weights} scale weights (Zhang et al. 2022)",
        groups=["scattering", "hds"],
        defaults={"layers": 3} if model_class.layerwise else {},
        space={
            "scales": [2, 3, 4],
            "layers": [1, 2, 3],
            "operator": ["rw", "sym"],
            "hidden": [16, 32, 64, 128],
            "dropout": (0.1, 0.9),
            "weight_decay": (1e-5, 5e-2),
        },
    )
    for name, model_class, backbone, weights in [
        ("hds-gcn", HDSGCN, "GCN", "global"),
        ("hds-gcn-l", LayerwiseHDSGCN, "GCN", "layer-wise"),
        ("hds-gat", HDSGAT, "GAT", "global"),
        ("hds-gat-l", LayerwiseHDSGAT, "GAT", "layer-wise"),
    ]
]
