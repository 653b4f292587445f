"""GCN: Kipf and Welling, Semi-Supervised Classification with Graph Convolutional Networks (2017).

    Z = Â drop(ReLU(Â drop(X) W₀)) W₁

The defaults are the authors': no biases, and weight decay on W₀ alone.
"""

from itertools import pairwise
from typing import Any

import torch

from hdsbench import Count, Graph, Model, Rate, nn


class GCN(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 16,
        layers: Count = 2,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        widths = [in_features, *[hidden] * (layers - 1), out_features]
        self.layers = torch.nn.ModuleList(
            nn.GraphConv(*sizes, bias=False) for sizes in pairwise(widths)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> torch.Tensor:
        first_layer, *other_layers = self.layers
        h = first_layer(graph, self.dropout(graph.features))
        for layer in other_layers:
            h = layer(graph, self.dropout(h.relu()))
        return h

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.layers[1:].parameters(), "weight_decay": 0.0}]


MODEL = Model(
    "gcn",
    GCN,
    description="Graph convolutional network (Kipf and Welling 2017)",
    groups=["baselines"],
    defaults={"row_normalize": "scaled"},
    space={"layers": [2, 3], "hidden": [16, 64, 128, 256, 512], "dropout": (0.2, 0.8)},
)
