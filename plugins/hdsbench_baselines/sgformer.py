"""SGFormer: Wu et al., Simplifying and Empowering Transformers (2023).

    H = drop(ReLU(LN(X W₀ + b₀))),      T = (n V + Q (Kᵀ V)) / (n + Q Kᵀ 1)
    G = drop(LN(½ T + ½ H)),            Z = (w GCN(X) + (1 - w) G) W + b

Q and K are affine maps of H, divided by their Frobenius norms. Multiplying Kᵀ V first keeps the
cost linear in the number of nodes n. w is `graph_weight`, and the GCN has `layers` convolutions
with drop(ReLU(·)) between them.

LN needs `layer_norm`, the mean of T and H needs `residual`, and V is H itself unless
`value_projection` is set. G has its own `attention_dropout` and `attention_weight_decay`. There is
one attention layer with one head, and the defaults are the authors' for Cora.
"""

from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn import Identity, LayerNorm

from hdsbench import Count, Graph, Model, Rate, SparseMatrix, nn


def compute_linear_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Return T [nodes, width] from Q and K before their normalisation."""
    divisor = (len(q) * vector_norm(q) * vector_norm(k)).clamp(min=1e-12)
    numerator = v + nn.matmul(q, k.T @ v / divisor)
    return numerator / (1 + q @ (k.sum(0) / divisor)[:, None])


class GlobalAttention(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        hidden: int,
        dropout: float,
        layer_norm: bool,
        residual: bool,
        value_projection: bool,
    ) -> None:
        super().__init__()
        self.residual = residual
        self.embed = nn.Linear(in_features, hidden)
        self.query, self.key = nn.Linear(hidden, hidden), nn.Linear(hidden, hidden)
        self.value = nn.Linear(hidden, hidden) if value_projection else Identity()
        self.input_norm = LayerNorm(hidden) if layer_norm else Identity()
        self.output_norm = LayerNorm(hidden) if layer_norm else Identity()
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor | SparseMatrix) -> Tensor:
        h = self.dropout(self.input_norm(self.embed(x)).relu())
        t = compute_linear_attention(self.query(h), self.key(h), self.value(h))
        return self.dropout(self.output_norm((t + h) / 2 if self.residual else t))


class SGFormer(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        layers: Count = 4,
        graph_weight: Annotated[float, Field(ge=0, le=1)] = 0.8,
        layer_norm: bool = False,
        residual: bool = False,
        value_projection: bool = False,
        dropout: Rate = 0.5,
        attention_dropout: Rate = 0.2,
        attention_weight_decay: NonNegativeFloat = 1e-3,
    ) -> None:
        super().__init__()
        self.graph_weight, self.attention_weight_decay = graph_weight, attention_weight_decay
        self.attention = GlobalAttention(
            in_features, hidden, attention_dropout, layer_norm, residual, value_projection
        )
        self.convs = torch.nn.ModuleList(
            nn.GraphConv(hidden if depth else in_features, hidden) for depth in range(layers)
        )
        self.head = nn.Linear(hidden, out_features)
        self.dropout = nn.Dropout(dropout)

    def parameter_groups(self) -> list[dict[str, Any]]:
        weights = self.attention.parameters()
        return [{"params": weights, "weight_decay": self.attention_weight_decay}]

    def forward(self, graph: Graph) -> Tensor:
        first_conv, *other_convs = self.convs
        h = first_conv(graph, graph.features)
        for conv in other_convs:
            h = conv(graph, self.dropout(h.relu()))
        return self.head(self.attention(graph.features).lerp(h, self.graph_weight))


MODEL = Model(
    "sgformer",
    SGFormer,
    description="One layer of linear global attention beside a GCN (Wu et al. 2023)",
    groups=["baselines", "strong"],
    tasks=["node"],
    space={
        "layers": [2, 4, 8],
        "graph_weight": [0.2, 0.5, 0.7, 0.8],
        "layer_norm": [False, True],
        "residual": [False, True],
        "dropout": (0.2, 0.8),
        "attention_dropout": (0.0, 0.8),
        "attention_weight_decay": [1e-3, 1e-2],
    },
)
