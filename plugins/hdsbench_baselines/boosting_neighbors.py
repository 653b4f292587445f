"""`boosting` on a node's features, its degree and the means of its neighbours' features.

    [X, d, M X, M² X, … M^hops X],      M = D⁻¹A

M has no self-loops, so a node's features stay separate from its neighbours'. An isolated node's
means are 0. The table uses no label, so all runs share it.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from hdsbench import Graph, Model, precomputed
from hdsbench_baselines.boosting import SPACE, Boosting
from hdsbench_baselines.tabular import pool_nodes


@precomputed
def average_neighbors(graph: Graph, hops: int) -> Tensor:
    h = graph.x if hops == 1 else average_neighbors(graph, hops - 1)
    # Summing first keeps equal means of integer features equal, so no tree splits on rounding.
    sums = graph.adjacency() @ h
    return sums.div_(torch.where(graph.degree > 0, graph.degree, 1)[:, None])


def get_aggregates(graph: Graph, hops: int) -> list[Tensor]:
    return [graph.degree[:, None], *(average_neighbors(graph, hop + 1) for hop in range(hops))]


@precomputed
def pool_aggregates(graph: Graph, hops: int) -> list[Tensor]:
    return [pool_nodes(graph, block) for block in get_aggregates(graph, hops)]


@dataclass
class NeighborBoosting(Boosting):
    hops: Annotated[int, Field(ge=1, le=10)] = 2

    def get_column_blocks(self, graph: Graph) -> list[Tensor]:
        aggregate = get_aggregates if graph.batch is None else pool_aggregates
        return [*super().get_column_blocks(graph), *aggregate(graph, self.hops)]


MODEL = Model(
    "boosting-neighbors",
    NeighborBoosting,
    description="Gradient-boosted trees on a node's features and its neighbours' means",
    groups=["baselines"],
    tasks=["node", "graph"],
    space=SPACE | {"hops": [1, 2, 3]},
)
