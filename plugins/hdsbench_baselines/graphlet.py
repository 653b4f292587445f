"""The graphlet kernel: Shervashidze et al., Efficient Graphlet Kernels for Large Graph Comparison
(2009), with an SVM.

A graphlet is a graph of `size` nodes, connected or not: there are 4 of size 3, and 11 of size 4.
With f(G) the fraction of G's sets of `size` nodes that induce each graphlet,

    k(G, G') = ⟨f(G), f(G')⟩

The counts are exact, where the authors also sample, up to size 5. A graph with fewer than `size`
nodes has f = 0. Features and edge weights are ignored.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from hdsbench import Graph, KernelSVM, Model, Supervision
from hdsbench_baselines.graphlet_counts import GraphletSize, count_graphlets


class GraphletSVM(KernelSVM):
    def __init__(self, in_features: int, out_features: int, size: GraphletSize = 4) -> None:
        super().__init__(out_features, size)
        self.size = size

    def kernels(self, graph: Graph, supervision: Supervision) -> "LinearKernel":
        frequencies = torch.nn.functional.normalize(count_graphlets(graph, self.size), p=1)
        return LinearKernel(frequencies, supervision.train)


class LinearKernel:
    def __init__(self, features: Tensor, train: Tensor) -> None:
        self.features, self.train = features, train
        self.choices: list[dict[str, Any]] = [{}]

    def to_train(self, items: Tensor, choices: Sequence[dict[str, Any]]) -> Iterator[Tensor]:
        yield self.features[items] @ self.features[self.train].T


MODEL = Model(
    "graphlet",
    GraphletSVM,
    description="Graphlet kernel with exact counts, and an SVM (Shervashidze et al. 2009)",
    groups=["baselines"],
    tasks=["graph"],
    space={"size": [3, 4]},
)
