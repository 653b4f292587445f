"""`Graph`: node features and structure, without labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from inspect import unwrap
from typing import TYPE_CHECKING, Any, Literal, Self

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from hdsbench.data.attributes import Attribute
from hdsbench.graph.kernels import SparsityPattern
from hdsbench.graph.precompute import Precomputations, precomputed
from hdsbench.graph.sparse import SparseMatrix

if TYPE_CHECKING:
    from hdsbench.data.datasets import Data, GraphArrays

# Features with a smaller fraction of non-zeros are multiplied as a sparse matrix.
MAX_SPARSE_DENSITY = 0.2

Pooling = Literal["mean", "sum", "max"]
Normalization = Literal["none", "symmetric", "rows", "columns"]
_DEGREE_POWERS = {"none": (0, 0), "symmetric": (-0.5, -0.5), "rows": (-1, 0), "columns": (0, -1)}
_PYG_KEYS = ("x", "edge_index", "edge_weight", "edge_attr", "adj_t", "batch", "ptr")


@dataclass(frozen=True, eq=False)
class Graph:
    """The input of a model: one graph, or a batch of graphs as their disjoint union.

    All runs share a graph, so a model must not change its tensors in place.

    Attributes:
        x: Dense node features, [nodes, features].
        edge_index: Edges, [2, edges], sorted by source node. Each edge is stored in both
            directions, without self-loops or duplicates, unless the model's transform changes that.
        edge_weight: Edge weights, [edges], or None if the data has none.
        edge_attr: Edge features, [edges, edge features], or None if the data has none.
        batch: The graph index of each node, [nodes], in ascending order. None in a node task.
        has_features: False if the data has no node features, and `x` is the one-hot degree.
        attributes: The scope ("node", "edge" or "graph") and the tensor of each extra attribute of
            PyG data or of a transform. `graph.name` and `graph["name"]` return the tensor.
    """

    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor | None = None
    edge_attr: Tensor | None = None
    batch: Tensor | None = None
    has_features: bool = True
    attributes: Mapping[str, Attribute[Tensor]] = field(default_factory=dict)

    @classmethod
    def from_data(cls, data: "Data | GraphArrays", device: torch.device | str = "cpu") -> Self:
        """Create the graph of a dataset.

        Args:
            data: A `NodeData` or `GraphData`.
            device: The device of the tensors. On a CPU they share memory with `data`.
        """
        return cls(
            x=torch.from_numpy(data.x),
            edge_index=torch.from_numpy(data.edge_index),
            edge_weight=None if data.edge_weight is None else torch.from_numpy(data.edge_weight),
            edge_attr=None if data.edge_attr is None else torch.from_numpy(data.edge_attr),
            batch=None if data.batch is None else torch.from_numpy(data.batch),
            has_features=data.has_features,
            attributes={
                name: Attribute(scope, torch.from_numpy(values))
                for name, (scope, values) in data.attributes.items()
            },
        ).to(device)

    def to(self, device: torch.device | str) -> Self:
        tensors: dict[str, Any] = {
            member.name: value.to(device)
            for member in fields(self)
            if torch.is_tensor(value := getattr(self, member.name))
        }
        if self.x.device == tensors["x"].device:
            return self
        attributes = {
            name: Attribute(scope, values.to(device))
            for name, (scope, values) in self.attributes.items()
        }
        return replace(self, attributes=attributes, **tensors)

    if not TYPE_CHECKING:  # A type checker would accept any misspelt member.

        def __getattr__(self, name):
            if name in (attributes := vars(self).get("attributes", {})):
                return attributes[name].values
            if name == "y" or name.endswith("_mask"):
                raise AttributeError(f"A model never receives labels or masks, such as {name}.")
            return object.__getattribute__(self, name)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise KeyError(name)
        return self.attributes[name].values if name in self.attributes else getattr(self, name)

    def __contains__(self, name: str) -> bool:
        is_member = name in _PYG_KEYS and getattr(self, name) is not None
        return is_member or name in self.attributes

    @cached_property
    def precomputations(self) -> Precomputations:
        return Precomputations(self)

    @property
    def num_nodes(self) -> int:
        """The total number of nodes in all graphs."""
        return len(self.x)

    @property
    def num_edges(self) -> int:
        """The number of columns of `edge_index`."""
        return self.edge_index.shape[1]

    @property
    def num_features(self) -> int:
        """The number of columns of `x`."""
        return self.x.shape[1]

    @property
    def num_node_features(self) -> int:
        return self.num_features

    @property
    def num_edge_features(self) -> int:
        """The number of columns of `edge_attr`, or 0 if it is None."""
        return 0 if self.edge_attr is None else self.edge_attr.shape[1:].numel()

    @property
    def pos(self) -> Tensor | None:
        """The extra attribute `pos`, or None as in PyG."""
        return self.attributes["pos"].values if "pos" in self else None

    @property
    def ptr(self) -> Tensor:
        """The index of each graph's first node, and then `num_nodes`, [graphs + 1]."""
        return self._offsets[0]

    @property
    @precomputed
    def adj_t(self) -> Tensor:
        """The weighted adjacency matrix as a sparse CSR tensor with a row per target, as in PyG."""
        sources, targets = self.edge_index
        shape = (self.num_nodes, self.num_nodes)
        matrix = SparseMatrix.from_entries(targets, sources, self._get_edge_weights(), shape)
        offsets = matrix.pattern.offsets.long()
        return torch.sparse_csr_tensor(
            offsets, matrix.cols, matrix.values, shape, check_invariants=False
        )

    def _get_edge_weights(self) -> Tensor:
        return self.x.new_ones(self.num_edges) if self.edge_weight is None else self.edge_weight

    @cached_property
    def sizes(self) -> Tensor:
        """The number of nodes in each graph, [graphs]."""
        if self.batch is None:
            return self.edge_index.new_full((1,), len(self.x))
        return self.batch.bincount()

    @property
    def num_graphs(self) -> int:
        """The number of graphs, which is 1 if `batch` is None."""
        return len(self.sizes)

    @property
    def edge_counts(self) -> Tensor:
        """The number of columns of `edge_index` in each graph, [graphs]."""
        return self._offsets[1].diff()

    @property
    def positions(self) -> Tensor:
        """The index of each node within its graph, [nodes]."""
        nodes = torch.arange(self.num_nodes, device=self.x.device)
        return nodes if self.batch is None else nodes - self._offsets[0][self.batch]

    def pool(self, h: Tensor, how: Pooling = "sum") -> Tensor:
        """Aggregate the nodes of each graph.

        Args:
            h: Node representations, [nodes, width].
            how: The reduction: "sum", "mean" or "max".

        Returns:
            Graph representations, [graphs, width].

        Raises:
            ValueError: `how` is not one of the three reductions.
        """
        pooling = self._get_pooling_matrix()
        if how == "max":
            graph_indices = pooling.rows[:, None].expand_as(h)
            maxima = h.new_full((self.num_graphs, h.shape[1]), -torch.inf)
            return maxima.scatter_reduce(0, graph_indices, h, "amax")
        if how not in ("sum", "mean"):
            raise ValueError(f"how must be 'mean', 'sum' or 'max', not {how!r}.")
        sums = pooling.with_values(pooling.values.to(h.dtype)) @ h
        return sums / self.sizes[:, None] if how == "mean" else sums

    @precomputed
    def _get_pooling_matrix(self) -> SparseMatrix:
        nodes = torch.arange(self.num_nodes, device=self.x.device)
        graph_indices = torch.zeros_like(nodes) if self.batch is None else self.batch
        pattern = SparsityPattern(graph_indices, nodes, (self.num_graphs, self.num_nodes))
        return SparseMatrix(pattern, self.x.new_ones(self.num_nodes))

    def select(self, graphs: Tensor) -> Self:
        """Return a batch of some of the graphs.

        Args:
            graphs: The indices of the graphs, in the order that they have in the result.
        """
        node_offsets, edge_offsets = self._offsets
        nodes, batch, node_shifts = _concatenate_ranges(node_offsets, graphs)
        edges, edge_batch, _ = _concatenate_ranges(edge_offsets, graphs)
        edge_index = torch.stack([row.index_select(0, edges) for row in self.edge_index])
        edge_index -= node_shifts.index_select(0, edge_batch)
        edge_weight = None if self.edge_weight is None else self.edge_weight[edges]
        edge_attr = None if self.edge_attr is None else self.edge_attr[edges]
        rows = {"node": nodes, "edge": edges, "graph": graphs}
        return replace(
            self,
            x=self.x[nodes],
            edge_index=edge_index,
            edge_weight=edge_weight,
            edge_attr=edge_attr,
            batch=batch,
            attributes={
                name: Attribute(scope, values[rows[scope]])
                for name, (scope, values) in self.attributes.items()
            },
        )

    @cached_property
    def _offsets(self) -> tuple[Tensor, Tensor]:
        """The offsets [graphs + 1] of each graph's nodes, and of its edges (sorted by source)."""
        node_offsets = torch.cat([self.sizes.new_zeros(1), self.sizes.cumsum(0)])
        return node_offsets, torch.searchsorted(self.edge_index[0], node_offsets)

    @property
    @precomputed
    def features(self) -> Tensor | SparseMatrix:
        """`x` as a `SparseMatrix` if under 20% of it is non-zero, and otherwise `x` itself.

        Both types support `features @ weight` and the layers of `hdsbench.nn`.
        """
        # On a GPU, count_nonzero takes twice the memory of x, which would set a small model's peak.
        nonzero_count = torch.linalg.vector_norm(self.x, 0, dim=1).sum(dtype=torch.float64)
        if nonzero_count >= MAX_SPARSE_DENSITY * self.x.numel():
            return self.x
        rows, cols = self.x.nonzero(as_tuple=True)
        pattern = SparsityPattern(rows, cols, (self.num_nodes, self.x.shape[1]))
        return SparseMatrix(pattern, self.x[rows, cols])

    @property
    @precomputed
    def degree(self) -> Tensor:
        """The sum of the weights of each node's edges, [nodes]. An unweighted edge counts as 1."""
        return _sum_rows(self.adjacency())

    @precomputed
    def adjacency(
        self, normalization: Normalization = "none", self_loops: bool = False
    ) -> SparseMatrix:
        """Return the weighted adjacency matrix, [nodes, nodes]. It is computed once per graph.

        Args:
            normalization: "none" for A, "symmetric" for D^-½ A D^-½, "rows" for D⁻¹A, or
                "columns" for AD⁻¹. The inverse of a zero degree is taken as 0.
            self_loops: Whether to add self-loops of weight 1 before computing the degrees D.
        """
        sources, targets = self.edge_index
        weights = self._get_edge_weights()
        # A is symmetric, and with the sources as rows its entries are already sorted.
        matrix = SparseMatrix.from_entries(sources, targets, weights, (self.num_nodes,) * 2)
        if self_loops:
            matrix = matrix.add_diagonal(1.0)
        degree = _sum_rows(matrix)
        row_scale, column_scale = (
            torch.where(degree > 0, degree**power, 0) for power in _DEGREE_POWERS[normalization]
        )
        return matrix * (row_scale[matrix.rows] * column_scale[matrix.cols])

    def propagate(self, h: Tensor) -> Tensor:
        """Return Â h, where Â is the symmetrically normalised adjacency with self-loops.

        Args:
            h: Node representations, [nodes, width].
        """
        return self.adjacency("symmetric", True) @ h

    def attention(self, sending: Tensor, receiving: Tensor, slope: float = 0.2) -> SparseMatrix:
        """Compute GAT's attention coefficients. Edge weights are ignored.

        Args:
            sending: The score of each node as the source of a message, [heads, nodes].
            receiving: The score of each node as the target of a message, [heads, nodes].
            slope: The negative slope of the LeakyReLU.

        Returns:
            One matrix per head, which multiplies tensors of shape [heads, nodes, width]. Row i is
            the softmax of LeakyReLU(receiving[i] + sending[j]) over i and its neighbours j.
        """
        adjacency = self.adjacency("none", True)
        index_shape = (*sending.shape[:-1], -1)
        scores = sending.gather(-1, adjacency.cols.expand(index_shape))
        scores = scores + receiving.gather(-1, adjacency.rows.expand(index_shape))
        return adjacency.with_values(leaky_relu(scores, slope)).softmax()


def reads_sparse_features(graph: Graph) -> bool:
    """Whether `graph.features` has been accessed and returned a sparse matrix."""
    features_function = unwrap(vars(Graph)["features"].fget)
    return any(
        function is features_function and isinstance(result, SparseMatrix)
        for (function, *_), result in graph.precomputations.results.items()
    )


def _concatenate_ranges(offsets: Tensor, selected: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Concatenate `range(offsets[i], offsets[i + 1])` for each i in `selected`.

    Returns the elements, the position in `selected` of each element's range, and each range's
    start minus its start in the result.
    """
    lengths = offsets[selected + 1] - offsets[selected]
    shifts = offsets[selected + 1] - lengths.cumsum(0)
    range_indices = torch.repeat_interleave(lengths)
    positions = torch.arange(len(range_indices), device=offsets.device)
    return positions + shifts.index_select(0, range_indices), range_indices, shifts


def _sum_rows(matrix: SparseMatrix) -> Tensor:
    return matrix.values.new_zeros(matrix.shape[0]).index_add(0, matrix.rows, matrix.values)
