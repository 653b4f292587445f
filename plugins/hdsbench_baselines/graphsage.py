"""GraphSAGE: Hamilton et al., Inductive Representation Learning on Large Graphs (2017).

    H' = drop(H) W₁ + D⁻¹A drop(H) W₂ + b,      with ReLU between the layers

This is the mean aggregator in PyG's form: it uses all neighbours rather than a sample, and does not
normalise the rows of H'. An isolated node's mean is 0.
"""

from itertools import pairwise

import torch
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, SparseMatrix, nn


class SAGEConv(torch.nn.Module):
    """With `self_loops`, the mean includes the node itself."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, self_loops: bool = False
    ) -> None:
        super().__init__()
        self.self_loops = self_loops
        self.root = nn.Linear(in_features, out_features, bias)
        self.neighbors = nn.Linear(in_features, out_features, bias=False)

    def forward(self, graph: Graph, h: Tensor | SparseMatrix) -> Tensor:
        return self.root(h) + graph.adjacency("rows", self.self_loops) @ self.neighbors(h)


class GraphSAGE(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        layers: Count = 2,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        widths = [in_features, *[hidden] * (layers - 1), out_features]
        self.layers = torch.nn.ModuleList(SAGEConv(*sizes) for sizes in pairwise(widths))
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> Tensor:
        first_layer, *other_layers = self.layers
        h = first_layer(graph, self.dropout(graph.features))
        for layer in other_layers:
            h = layer(graph, self.dropout(h.relu()))
        return h


MODEL = Model(
    "graphsage",
    GraphSAGE,
    description="GraphSAGE with the mean of all neighbours (Hamilton et al. 2017)",
    groups=["baselines"],
    defaults={"row_normalize": "scaled"},
    space={"layers": [2, 3], "hidden": [16, 64, 128, 256], "dropout": (0.2, 0.8)},
)
