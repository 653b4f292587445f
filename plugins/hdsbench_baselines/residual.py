"""GCN*, GraphSAGE* and GAT*: Luo, Shi and Wu, Classic GNNs are Strong Baselines (2024).

    H⁰ = X,  or  drop(X W₀ + b₀) with `input_linear`
    Hˡ = drop(ReLU(Norm(Conv(Hˡ⁻¹) + Hˡ⁻¹ Wˡ + bˡ))),      Z = Hᴸ W + b

Wˡ and bˡ exist only with `residual`. Every convolution has self-loops, so GraphSAGE's mean includes
the node itself. GAT has one head, no bias and no attention dropout. Unlike the authors' code, a
layer with batch normalisation has no biases, because the normalisation would cancel them.

The authors tune every setting for each dataset, and `--tune` reaches their deep configurations. The
defaults were selected for GCN* on validation data: with unnormalised features, the validation loss
rises within a few epochs.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn import Module

from hdsbench import Count, Graph, Model, Rate, SparseMatrix, nn
from hdsbench_baselines.graphsage import SAGEConv

Norm = Literal["none", "batch", "layer"]
NORMS = {"none": torch.nn.Identity, "batch": nn.BatchNorm, "layer": torch.nn.LayerNorm}
# Called with the input width, the output width and whether a bias is useful.
ConvFactory = Callable[[int, int, bool], Module]


def create_attention(in_features: int, out_features: int, bias: bool) -> Module:
    return nn.GraphAttention(in_features, out_features, bias=False)


class ResidualLayer(Module):
    def __init__(
        self, in_features: int, hidden: int, create_conv: ConvFactory, norm: Norm, residual: bool
    ) -> None:
        super().__init__()
        bias = norm != "batch"
        self.conv = create_conv(in_features, hidden, bias)
        self.residual = nn.Linear(in_features, hidden, bias) if residual else None
        self.norm = NORMS[norm](hidden)

    def forward(self, graph: Graph, h: Tensor | SparseMatrix) -> Tensor:
        output = self.conv(graph, h)
        if self.residual is not None:
            output = output + self.residual(h)
        return self.norm(output).relu()


class ResidualGNN(Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        layers: Count = 2,
        norm: Norm = "none",
        residual: bool = True,
        input_linear: bool = False,
        dropout: Rate = 0.7,
        *,
        create_conv: ConvFactory,
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(in_features, hidden) if input_linear else None
        widths = [hidden if input_linear else in_features, *[hidden] * (layers - 1)]
        self.layers = torch.nn.ModuleList(
            ResidualLayer(width, hidden, create_conv, norm, residual) for width in widths
        )
        self.head = nn.Linear(hidden, out_features)
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> Tensor:
        h = graph.features if self.embed is None else self.dropout(self.embed(graph.features))
        for layer in self.layers:
            h = self.dropout(layer(graph, h))
        return self.head(h)


def create_model(name: str, backbone_name: str, create_conv: ConvFactory) -> Model:
    return Model(
        name,
        partial(ResidualGNN, create_conv=create_conv),
        description=f"{backbone_name} with residuals and normalisation (Luo et al. 2024)",
        groups=["baselines", "strong"],
        defaults={"weight_decay": 2e-3, "row_normalize": "l2"},
        developed_on=["cora", "wisconsin", "minesweeper"],
        # The authors' width of 512 is omitted: it costs up to four times as much as 256.
        space={
            "layers": [2, 3, 4, 5, 8, 12, 15],
            "hidden": [64, 128, 256],
            "norm": list(NORMS),
            "residual": [False, True],
            "input_linear": [False, True],
            "dropout": (0.2, 0.7),
            "lr": (1e-3, 1e-2),
            "weight_decay": [0.0, 5e-5, 5e-4, 1e-3, 2e-3, 1e-2],
        },
    )


MODELS = [
    create_model("res-gcn", "GCN", nn.GraphConv),
    create_model("res-sage", "GraphSAGE", partial(SAGEConv, self_loops=True)),
    create_model("res-gat", "GAT", create_attention),
]
