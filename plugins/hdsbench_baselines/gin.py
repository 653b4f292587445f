"""GIN-0: Xu et al., How Powerful are Graph Neural Networks? (2019).

    H⁰ = X,   Hˡ = ReLU(BN(ReLU(BN((A + I) Hˡ⁻¹ Wˡ)) Vˡ)),   Z = drop(H⁰ ‖ … ‖ Hᴸ) W + b

Z is linear in the layer outputs, so its sum over a graph's nodes is the paper's readout. The
defaults are the authors', but dropout is applied to node representations, not to graph logits.
"""

import torch
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, Schedule, SparseMatrix, nn


class GINLayer(torch.nn.Module):
    def __init__(self, in_features: int, hidden: int) -> None:
        super().__init__()
        # Batch normalisation would cancel a bias.
        self.weight1 = nn.uniform(in_features, hidden, bound=in_features**-0.5)
        self.weight2 = nn.uniform(hidden, hidden, bound=hidden**-0.5)
        self.norms = torch.nn.ModuleList(nn.BatchNorm(hidden) for _ in range(2))

    def forward(self, graph: Graph, h: Tensor | SparseMatrix) -> Tensor:
        summed = graph.adjacency("none", True) @ nn.matmul(h, self.weight1)
        hidden = self.norms[0](summed).relu()
        return self.norms[1](nn.matmul(hidden, self.weight2)).relu()


class GIN(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        layers: Count = 4,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(
            GINLayer(hidden if depth else in_features, hidden) for depth in range(layers)
        )
        self.heads = torch.nn.ModuleList(
            nn.Linear(width, out_features) for width in (in_features, layers * hidden)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> Tensor:
        h, outputs = graph.features, []
        for layer in self.layers:
            outputs.append(h := layer(graph, h))
        input_logits = self.heads[0](self.dropout(graph.features))
        return input_logits + self.heads[1](self.dropout(torch.cat(outputs, 1)))

    def lr_factor(self, schedule: Schedule) -> Tensor:
        return torch.pow(0.5, schedule.epoch // 50)


MODEL = Model(
    "gin",
    GIN,
    description="Graph isomorphism network (Xu et al. 2019)",
    groups=["baselines"],
    defaults={"weight_decay": 0.0, "readout": "sum"},
    space={"layers": [2, 3, 4], "hidden": [16, 32, 64, 128], "dropout": (0.0, 0.8)},
)
