"""SGC: Wu et al., Simplifying Graph Convolutional Networks (2019).

    Z = Â^hops X W + b

The defaults are the authors'. As in their code, Â^hops X is precomputed if X is dense. If X is
sparse, that product would be dense, and Â^hops (X W) needs less time and memory.
"""

import torch
from torch import Tensor

from hdsbench import Count, Graph, Model, SparseMatrix, nn, precomputed


def smooth_signal(graph: Graph, h: Tensor, hops: int) -> Tensor:
    return graph.adjacency("symmetric", True).polynomial([0.0] * hops + [1.0], h)


@precomputed
def smooth_features(graph: Graph, hops: int) -> Tensor:
    return smooth_signal(graph, graph.x, hops)


class SGC(torch.nn.Module):
    def __init__(self, in_features: int, out_features: int, hops: Count = 2) -> None:
        super().__init__()
        self.hops = hops
        self.projection = nn.Projection(in_features, out_features)
        self.bias = nn.uniform(out_features, bound=in_features**-0.5)

    def forward(self, graph: Graph) -> Tensor:
        if isinstance(graph.features, SparseMatrix):
            return smooth_signal(graph, self.projection(graph.features), self.hops) + self.bias
        return self.projection(smooth_features(graph, self.hops)) + self.bias


MODEL = Model(
    "sgc",
    SGC,
    description="A linear classifier on smoothed features (Wu et al. 2019)",
    groups=["baselines"],
    tasks=["node"],
    defaults={"lr": 0.2, "weight_decay": 5e-6, "row_normalize": "scaled"},
    space={"hops": [1, 2, 3, 4], "lr": (0.01, 0.5), "weight_decay": (1e-10, 1e-4)},
)
