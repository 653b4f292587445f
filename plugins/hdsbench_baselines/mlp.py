"""A multilayer perceptron: a baseline that uses the features and not the edges.

Z = drop(ReLU(drop(X) W₀ + b₀)) W₁ + b₁
"""

from itertools import pairwise

import torch

from hdsbench import Count, Graph, Model, Rate, nn


class MLP(torch.nn.Module):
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
        self.layers = torch.nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> torch.Tensor:
        first_layer, *other_layers = self.layers
        h = first_layer(self.dropout(graph.features))
        for layer in other_layers:
            h = layer(self.dropout(h.relu()))
        return h


MODEL = Model(
    "mlp",
    MLP,
    description="Multilayer perceptron that ignores the edges",
    groups=["baselines"],
    uses_graph=False,
    defaults={"row_normalize": "scaled"},
    space={"layers": [2, 3], "hidden": [16, 64, 128, 256, 512], "dropout": (0.2, 0.8)},
)
