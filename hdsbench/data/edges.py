"""Validates edge lists and converts them to undirected form."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdsbench.data.splits import Indices
from hdsbench.errors import DataError


class EdgeList:
    """An undirected edge list without self-loops or duplicates.

    `index` has both directions of each edge, sorted by source and then by target. The input can
    have tens of millions of rows, so operations are in place where possible.
    """

    def __init__(self, edge_index: Indices, node_count: int) -> None:
        self._input_index, self._node_count = edge_index, node_count
        # The lowest bit stores the direction, so that one sort also counts the one-way edges.
        keys = self._compute_undirected_keys(edge_index)
        keys <<= 1
        keys += edge_index[0] > edge_index[1]
        keys = keys[edge_index[0] != edge_index[1]]
        self.self_loop_count = edge_index.shape[1] - len(keys)
        # np.unique takes several times the time and memory of a sort.
        keys.sort()
        directed_count = np.count_nonzero(keys[1:] != keys[:-1]) + bool(len(keys))
        keys >>= 1
        keys = keys[np.r_[True, keys[1:] != keys[:-1]][: len(keys)]]
        self.one_way_count = int(2 * len(keys) - directed_count)
        self.index = np.empty((2, 2 * len(keys)), np.int64)
        directed_keys = np.concatenate(
            [keys, keys % node_count * node_count + keys // node_count], out=self.index[1]
        )
        directed_keys.sort()
        np.divmod(directed_keys, node_count, out=(self.index[0], self.index[1]))

    def coalesce_weights(self, edge_weight: ArrayLike) -> NDArray[np.float32]:
        """Return the maximum weight among the input rows of each edge."""
        weights, row_count = np.asarray(edge_weight, dtype=np.float32), self._input_index.shape[1]
        if weights.shape != (row_count,):
            raise DataError(f"edge_weight must have shape ({row_count},), not {weights.shape}.")
        if len(invalid := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
            raise DataError(
                f"Edge {invalid[0]} has weight {weights[invalid[0]]}; it must be 0 or more."
            )
        return weights[self._find_first_rows(np.argsort(-weights))]

    def coalesce_features(self, edge_attr: ArrayLike) -> NDArray[np.float32]:
        """Return the features of the first input row of each edge."""
        features, row_count = np.asarray(edge_attr, dtype=np.float32), self._input_index.shape[1]
        if features.ndim != 2 or len(features) != row_count or not np.isfinite(features).all():
            raise DataError(
                f"edge_attr must be finite, [{row_count}, features], not {features.shape}."
            )
        return features[self._find_first_rows(np.arange(row_count))]

    def find_input_rows(self) -> Indices:
        """Return the first input row of each edge, in the edge's own direction if there is one."""
        sources, targets = self._input_index
        rows = np.arange(len(sources))
        ascending_first, descending_first = (
            self._find_first_rows(np.r_[rows[is_preferred], rows[~is_preferred]])
            for is_preferred in (sources < targets, sources > targets)
        )
        return np.where(self.index[0] < self.index[1], ascending_first, descending_first)

    def _find_first_rows(self, order: Indices) -> Indices:
        keys = self._compute_undirected_keys(self._input_index)[order]
        key_order = np.argsort(keys, kind="stable")
        positions = np.searchsorted(keys[key_order], self._compute_undirected_keys(self.index))
        return order[key_order[positions]]

    def _compute_undirected_keys(self, edge_index: Indices) -> Indices:
        """Return an integer key for each edge that is equal for both directions."""
        keys = edge_index.min(0)
        keys *= self._node_count - 1
        keys += edge_index[0]
        keys += edge_index[1]
        return keys


def validate_edge_index(values: ArrayLike, node_count: int) -> Indices:
    edge_index = np.asarray(values)
    if not edge_index.size:
        return np.empty((2, 0), np.int64)
    if edge_index.ndim != 2 or len(edge_index) != 2 or edge_index.dtype.kind not in "iu":
        raise DataError(
            f"edge_index must be integers, [2, rows], not {edge_index.dtype} {edge_index.shape}."
        )
    if edge_index.min() < 0 or edge_index.max() >= node_count:
        invalid_node = edge_index[(edge_index < 0) | (edge_index >= node_count)][0]
        raise DataError(
            f"edge_index contains node {invalid_node}, but the nodes are 0 to {node_count - 1}."
        )
    return edge_index.astype(np.int64, copy=False)
