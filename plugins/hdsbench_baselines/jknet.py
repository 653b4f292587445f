"""JKNet: Xu et al., Representation Learning on Graphs with Jumping Knowledge Networks (2018).

    H⁰ = X,   Hˡ = drop(ReLU(Â Hˡ⁻¹ Wˡ + bˡ)),   Z = Aggregate(H¹ … Hᴷ) W + b

Aggregate concatenates the layer outputs or takes their maximum. The paper has no official code;
width, dropout and learning rate are those of DGL's example.
"""

from typing import Literal

import torch

from hdsbench import Count, Graph, Model, Rate, nn


class JKNet(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 32,
        layers: Count = 4,
        aggregate: Literal["cat", "max"] = "cat",
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        self.aggregate = aggregate
        self.layers = torch.nn.ModuleList(
            nn.GraphConv(hidden if depth else in_features, hidden) for depth in range(layers)
        )
        self.head = nn.Linear(layers * hidden if aggregate == "cat" else hidden, out_features)
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> torch.Tensor:
        h, outputs = graph.features, []
        for layer in self.layers:
            outputs.append(self.dropout(layer(graph, h).relu()))
            h = outputs[-1]
        if self.aggregate == "cat":
            return self.head(torch.cat(outputs, 1))
        return self.head(torch.stack(outputs).amax(0))


MODEL = Model(
    "jknet",
    JKNet,
    description="Jumping knowledge network (Xu et al. 2018)",
    groups=["baselines"],
    defaults={"lr": 0.005},
    space={
        "layers": [2, 3, 4, 6, 8],
        "aggregate": ["cat", "max"],
        "hidden": [16, 32, 64, 128],
        "dropout": (0.2, 0.8),
    },
)
