"""`NodeData` and `GraphData`: labelled data, validated and converted to a canonical form."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdsbench.data.attributes import Attribute
from hdsbench.data.edges import EdgeList, validate_edge_index
from hdsbench.data.splits import (
    Indices,
    KFoldRule,
    PerClass,
    Split,
    SplitRule,
    Stratified,
    format_fingerprint_key,
)
from hdsbench.errors import DataError
from hdsbench.tasks import MULTILABEL, Labels, Level, Task, infer_target

if TYPE_CHECKING:
    from hdsbench.data.user.encoder import FeatureEncoder

# Each degree below this has its own one-hot column. Higher degrees use two log bins per doubling.
EXACT_DEGREE_LIMIT = 16


class Counts(NamedTuple):
    """The size of a dataset.

    Attributes:
        nodes: The number of nodes, summed over all graphs.
        edges: The number of undirected edges, without self-loops and duplicates.
        features: The number of node features, or 0 if the dataset has none.
        classes: The number of classes, which is 2 for multilabel data.
    """

    nodes: int
    edges: int
    features: int
    classes: int


class Data:
    """The base class of `NodeData` and `GraphData`. An item is a node or a graph to classify.

    `attributes` holds the extra attributes of PyG data, such as `pos`.
    The attributes from `metric` on are set only for user data. `canonical_indices` maps each node
    to the first of its duplicates, and `column_roles` maps a table and a column name to a role.
    """

    level: ClassVar[Level]
    x: NDArray[np.float32]
    batch: Indices | None = None
    attributes: Mapping[str, Attribute[NDArray[Any]]] = MappingProxyType({})
    notes: Sequence[str] = ()
    split_rule: SplitRule
    metric: str | None = None
    canonical_indices: Indices | None = None
    column_roles: Mapping[str, Mapping[str, str]] | None = None
    feature_encoder: "FeatureEncoder | None" = None
    has_validated_labels = False
    is_declared_undirected = False

    def _set_edges(
        self,
        edge_index: Indices,
        node_count: int,
        weights: ArrayLike | None,
        features: ArrayLike | None,
    ) -> None:
        edges = EdgeList(edge_index, node_count)
        self.edge_index = edges.index
        self.edge_row_count = edge_index.shape[1]
        self.self_loop_count = edges.self_loop_count
        self.one_way_edge_count = edges.one_way_count
        self.edge_weight = None if weights is None else edges.coalesce_weights(weights)
        self.edge_attr = None if features is None else edges.coalesce_features(features)

    def _set_features(self, x: NDArray[np.float32] | None, node_count: int) -> None:
        self.has_features = x is not None
        self.x = _encode_degrees(self.edge_index, node_count) if x is None else x

    def _set_labels(self, y: ArrayLike, item_count: int, splits: Sequence[Split]) -> None:
        self.y: Labels = _validate_labels(y, item_count, self.level)
        self.task = Task(self.level, infer_target(self.y))
        self.splits = tuple(split.drop_unlabelled(self.strata) for split in splits)

    def _set_names(self, ids: Sequence[str] | None, class_names: Sequence[str]) -> None:
        output_count = self.output_count
        self.ids = None if ids is None else list(map(str, ids))
        self.class_names = list(map(str, class_names if len(class_names) else range(output_count)))
        if self.ids is not None and len(self.ids) != len(self.y):
            raise DataError(f"There are {len(self.ids):,} ids for {len(self.y):,} {self.level}s.")
        if not len(set(self.class_names)) == len(self.class_names) == output_count:
            raise DataError(f"class_names must be {output_count} different names.")

    @property
    def is_multilabel(self) -> bool:
        """Whether `y` is [items, tasks], with several binary labels for each item."""
        return self.task.target == MULTILABEL

    @property
    def output_count(self) -> int:
        """The number of logits for each item: one for each class, or for each binary task."""
        return self.task.target.count_outputs(self.y)

    @cached_property
    def strata(self) -> Indices:
        """The stratum of each item for splitting, [items], with -1 for an unlabelled item."""
        return self.task.target.get_strata(self.y)

    @property
    def counts(self) -> Counts:
        """The numbers of nodes, undirected edges, features and classes."""
        edge_count = self.edge_index.shape[1] // 2
        feature_count = self.x.shape[1] if self.has_features else 0
        return Counts(len(self.x), edge_count, feature_count, int(self.y.max()) + 1)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the parsed data, which does not depend on the format of the source files."""
        digest = hashlib.sha256(format_fingerprint_key(self.split_rule).encode())
        x = self.x if self.has_features else None
        parts = [part for split in self.splits for part in split.parts]
        arrays = (x, self.edge_index, self.edge_weight, self.edge_attr, self.batch, self.y, *parts)
        for array in (*arrays, self.canonical_indices):
            if array is not None:
                digest.update(f"{array.dtype}{array.shape}".encode())
                digest.update(array.ravel().data)
        for name, (scope, values) in sorted(self.attributes.items()):
            digest.update(f"{name}{scope}{values.dtype}{values.shape}".encode())
            digest.update(values.ravel().data)
        # Saved predictions contain the ids and class names. Default names are not hashed.
        if self.ids is not None or self.class_names != list(map(str, range(self.output_count))):
            digest.update(json.dumps([self.ids, self.class_names]).encode())
        return digest.hexdigest()[:16]


class GraphArrays(NamedTuple):
    """The arrays of a `Graph`: a dataset without its labels."""

    x: NDArray[np.float32]
    edge_index: Indices
    edge_weight: NDArray[np.float32] | None
    edge_attr: NDArray[np.float32] | None
    batch: Indices | None
    has_features: bool
    attributes: Mapping[str, Attribute[NDArray[Any]]]

    @classmethod
    def from_data(cls, data: Data) -> Self:
        arrays = cls(*(getattr(data, name) for name in cls._fields))
        return arrays._replace(attributes=dict(data.attributes))  # A proxy cannot be pickled.


class NodeData(Data):
    """One graph whose nodes are to be classified.

    Edges are made undirected and self-loops are dropped. Duplicate edges are merged, keeping the
    maximum weight and the features of the first occurrence.

    Args:
        x: Node features, [nodes, features], as an array, a CPU tensor or a SciPy sparse matrix.
            If None, the features are the one-hot degree.
        edge_index: The source and target node of each edge, [2, edges].
        y: Class indices from 0, [nodes], or binary labels, [nodes, tasks]. -1 is a missing label.
        edge_weight: A non-negative weight for each edge, [edges].
        edge_attr: Edge features, [edges, features].
        splits: The official splits. Unlabelled nodes are removed from them.
        split_rule: The rule that samples random splits. The default is `Stratified()`.
        ids: The name of each node in saved predictions.
        class_names: The name of each class, or of each binary task, in saved predictions.
        notes: Phrases that a run appends to its summary line for the dataset.

    Attributes:
        counts: The dataset's `Counts`.
        fingerprint: A hash of the parsed data.
        has_features: False if `x` was None.

    Raises:
        DataError: If an argument has an invalid shape, dtype or value.
    """

    level = "node"

    def __init__(
        self,
        x: ArrayLike | None,
        edge_index: ArrayLike,
        y: ArrayLike,
        *,
        edge_weight: ArrayLike | None = None,
        edge_attr: ArrayLike | None = None,
        splits: Sequence[Split] = (),
        split_rule: Stratified | PerClass | None = None,
        ids: Sequence[str] | None = None,
        class_names: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        x = None if x is None else _validate_features(x)
        node_count = len(np.atleast_1d(np.asarray(y)) if x is None else x)
        self._set_labels(y, node_count, splits)
        self._set_names(ids, class_names)
        self._set_edges(
            validate_edge_index(edge_index, node_count), node_count, edge_weight, edge_attr
        )
        self._set_features(x, node_count)
        self.split_rule, self.notes = split_rule or Stratified(), notes


class GraphData(Data):
    """Graphs to be classified, concatenated into one disconnected graph as in PyG's `Batch`.

    Edges are processed as in `NodeData`, and the nodes are stably sorted by graph. Random splits
    are stratified 10-fold cross-validation.

    Args:
        x: Node features, [nodes, features]. If None, the features are the one-hot degree.
        edge_index: The source and target node of each edge, [2, edges].
        batch: The graph index of each node, from 0, [nodes].
        y: Class indices from 0, [graphs], or binary labels, [graphs, tasks]. -1 is a missing label.
        edge_weight: A non-negative weight for each edge, [edges].
        edge_attr: Edge features, [edges, features].
        splits: The official splits of the graphs. Unlabelled graphs are removed from them.
        ids: The name of each graph in saved predictions.
        class_names: The name of each class, or of each binary task, in saved predictions.
        notes: Phrases that a run appends to its summary line for the dataset.

    Attributes:
        counts: The dataset's `Counts`.
        fingerprint: A hash of the parsed data.
        has_features: False if `x` was None.

    Raises:
        DataError: If an argument has an invalid shape, dtype or value, if a graph has no node, or
            if an edge connects two graphs.
    """

    level = "graph"
    batch: Indices

    def __init__(
        self,
        x: ArrayLike | None,
        edge_index: ArrayLike,
        batch: ArrayLike,
        y: ArrayLike,
        *,
        edge_weight: ArrayLike | None = None,
        edge_attr: ArrayLike | None = None,
        splits: Sequence[Split] = (),
        ids: Sequence[str] | None = None,
        class_names: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        batch = _validate_batch(batch)
        node_count = len(batch)
        self._set_labels(y, int(batch.max()) + 1, splits)
        self._set_names(ids, class_names)
        x = None if x is None else _validate_features(x)
        if x is not None and len(x) != node_count:
            raise DataError(f"x has {len(x):,} rows, but batch has {node_count:,} nodes.")
        edge_index = validate_edge_index(edge_index, node_count)
        _check_no_edges_between_graphs(edge_index, batch)
        if (batch[1:] < batch[:-1]).any():  # Each graph's nodes must be contiguous.
            order = np.argsort(batch, kind="stable")
            x = None if x is None else x[order]
            edge_index, batch = order.argsort()[edge_index], batch[order]
        self._set_edges(edge_index, node_count, edge_weight, edge_attr)
        self._set_features(x, node_count)
        self.batch, self.split_rule, self.notes = batch, KFoldRule(), notes


def _validate_features(values: ArrayLike) -> NDArray[np.float32]:
    dense = values.toarray() if hasattr(values, "toarray") else values
    x = np.require(np.asarray(dense), np.float32, ["C_CONTIGUOUS", "WRITEABLE"])
    if x.ndim != 2 or not x.size:
        raise DataError(f"x must be [nodes, features], with at least one of each, not {x.shape}.")
    if not np.isfinite(x).all():
        node, feature = np.argwhere(~np.isfinite(x))[0]
        raise DataError(f"Feature {feature} of node {node} is {x[node, feature]}.")
    return x


def _validate_labels(values: ArrayLike, item_count: int, level: Level) -> Labels:
    y = np.asarray(values)
    y = y[:, 0] if y.shape == (item_count, 1) else y
    if y.ndim > 2 or y.shape[:1] != (item_count,) or y.dtype.kind not in "biu":
        raise DataError(
            f"y must be {item_count} integers, one for each {level}, not {y.dtype} {y.shape}."
        )
    return infer_target(y).validate_labels(y, level)


def _validate_batch(values: ArrayLike) -> Indices:
    batch = np.asarray(values)
    if batch.ndim != 1 or not batch.size or batch.dtype.kind not in "iu" or batch.min() < 0:
        raise DataError("batch must give the graph of each node, as integers from 0.")
    graph_indices = np.unique(batch)
    if len(empty_graphs := np.flatnonzero(graph_indices != np.arange(len(graph_indices)))):
        raise DataError(f"Graph {empty_graphs[0]} has no node.")
    return batch.astype(np.int64)


def _check_no_edges_between_graphs(edge_index: Indices, batch: Indices) -> None:
    if len(crossing_edges := np.flatnonzero(batch[edge_index[0]] != batch[edge_index[1]])):
        first, second = batch[edge_index[:, crossing_edges[0]]]
        raise DataError(
            f"Edge {crossing_edges[0]} joins graphs {first} and {second}, counting from 0."
        )


def _encode_degrees(edge_index: Indices, node_count: int) -> NDArray[np.float32]:
    degrees = np.bincount(edge_index[0], minlength=node_count)
    log_ratios = np.log2(np.maximum(degrees / EXACT_DEGREE_LIMIT, 1))
    columns = np.minimum(degrees, EXACT_DEGREE_LIMIT) + (2 * log_ratios).astype(int)
    return np.eye(columns.max() + 1, dtype=np.float32)[columns]
