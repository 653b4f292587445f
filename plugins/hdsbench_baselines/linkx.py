"""LINKX: Lim et al., Large Scale Learning on Non-Homophilous Graphs (2021).

    H_A = A W_A + b_A,      H_X = X W_X + b_X,      Z = MLP(ReLU((H_A ‖ H_X) W + b + H_A + H_X))

The MLP has `layers` linear maps, with drop(BN(ReLU(·))) between them. W_A has a row for each node,
so a trained model applies only to its own graph.

The authors tune the sizes for each dataset. The defaults were selected on validation data.
"""

import torch
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, nn


class LINKX(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        num_nodes: int,
        hidden: Count = 32,
        layers: Count = 1,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        self.embed_adjacency = nn.Linear(num_nodes, hidden)
        self.embed_features = nn.Linear(in_features, hidden)
        self.mix = nn.Linear(2 * hidden, hidden)
        self.mlp = torch.nn.Sequential()
        for _ in range(layers - 1):
            self.mlp += torch.nn.Sequential(
                nn.Linear(hidden, hidden),
                torch.nn.ReLU(),
                nn.BatchNorm(hidden),
                nn.Dropout(dropout),
            )
        self.mlp.append(nn.Linear(hidden, out_features))

    def forward(self, graph: Graph) -> Tensor:
        h_a, h_x = self.embed_adjacency(graph.adjacency()), self.embed_features(graph.features)
        return self.mlp((self.mix(torch.cat([h_a, h_x], 1)) + h_a + h_x).relu())


MODEL = Model(
    "linkx",
    LINKX,
    description="An MLP on a node's adjacency row and its features (Lim et al. 2021)",
    groups=["baselines"],
    tasks=["node"],
    defaults={"weight_decay": 5e-3, "row_normalize": "l2"},
    developed_on=["cora", "wisconsin"],
    equivariant=False,  # The rows of W_A are initialised in node order.
    space={"hidden": [16, 32, 128, 256], "layers": [1, 2, 3], "dropout": (0.0, 0.8)},
)
