"""A node-level form of GS-SVM: Gao, Wolf and Hirn, Geometric Scattering for Graph Data (2019).

The paper classifies whole graphs; this adaptation is hdsbench's. A node's features are its rows of

    X,   |Ψⱼ X|,   |Ψₖ |Ψⱼ X||      for 1 ≤ j < k ≤ scales, with the wavelets of T_rw,

without the paper's pooling. They are scaled on the training nodes, and an RBF SVM's C and γ are
selected on the validation nodes.

A column is divided by its standard deviation or, if that is larger, by `floor` times the root mean
square of its path's deviations. Z-scores (floor=0) amplify words that are rare in the few training
nodes.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from hdsbench import Graph, KernelSVM, Supervision, nn, precomputed
from hdsbench_scattering.transform import (
    build_diffusion_operator,
    compute_scattering,
    list_increasing_paths,
)

# In units of 1 / the mean squared distance. The paper's fixed values suit a few hundred
# features, and a node has tens of thousands.
GAMMA_GRID = (0.01, 0.1, 1, 10)
ROW_CHUNK_SIZE = 256


@precomputed
def compute_node_features(graph: Graph, scales: int, nodes: Tensor) -> Tensor:
    return compute_scattering(
        build_diffusion_operator(graph), graph.x, [list_increasing_paths(scales)], nodes
    )[0].flatten(1)


class NodeScatteringSVM(KernelSVM):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        scales: Annotated[int, Field(ge=1, le=10)] = 5,
        floor: Annotated[float, Field(ge=0)] = 3.0,
    ) -> None:
        super().__init__(out_features, scales, floor)
        self.scales, self.floor = scales, floor

    def kernels(self, graph: Graph, supervision: Supervision) -> "NodeKernels":
        return NodeKernels(graph, supervision, self.scales, self.floor)


class NodeKernels:
    def __init__(self, graph: Graph, supervision: Supervision, scales: int, floor: float) -> None:
        self.graph, self.nodes, self.scales = graph, supervision.nodes, scales
        train = self._get_features(supervision.train)
        self.mean = train.mean(0)
        # torch.std takes several times as long along dimension 0.
        squares = [chunk.square().sum(0) for chunk in train.sub_(self.mean).split(ROW_CHUNK_SIZE)]
        deviation = (torch.stack(squares).sum(0) / len(train)).sqrt()
        magnitude = graph.x.norm(torch.inf, dim=0)
        self.scale = _compute_column_scales(
            deviation.view(-1, len(magnitude)), magnitude, floor
        ).flatten()
        self.train = train.mul_(self.scale)
        self.train_squared_norms = self.train.norm(dim=1).square()
        mean_squared_distance = 2 * float(self.train_squared_norms.mean()) or 1.0
        self.choices = [{"gamma": gamma / mean_squared_distance} for gamma in GAMMA_GRID]

    def to_train(self, items: Tensor, choices: Sequence[dict[str, Any]]) -> Iterator[Tensor]:
        """Yield the kernel of each γ, from one matrix of squared distances."""
        chunks = items.split(ROW_CHUNK_SIZE)
        squared_distances = torch.cat([self._compute_squared_distances(chunk) for chunk in chunks])
        for choice in choices:
            yield squared_distances.to(torch.float64, copy=True).mul_(-choice["gamma"]).exp_()

    def _get_features(self, nodes: Tensor) -> Tensor:
        rows = torch.searchsorted(self.nodes, nodes)
        return compute_node_features(self.graph, self.scales, self.nodes).index_select(0, rows)

    def _compute_squared_distances(self, nodes: Tensor) -> Tensor:
        chunk = self._get_features(nodes).sub_(self.mean).mul_(self.scale)
        squares = chunk.norm(dim=1, keepdim=True).square() + self.train_squared_norms
        return squares.sub_(nn.matmul(self.train, chunk.T).T, alpha=2).clamp_(min=0)


def _compute_column_scales(deviation: Tensor, magnitude: Tensor, floor: float) -> Tensor:
    """Invert `deviation` [paths, features], with 0 where it is rounding error of `magnitude`."""
    rms_deviation = deviation.square().mean(1, keepdim=True).sqrt()
    has_variance = deviation > 1e-6 * magnitude
    return torch.where(has_variance, 1 / deviation.maximum(floor * rms_deviation), 0)
