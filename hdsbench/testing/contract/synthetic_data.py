"""The small synthetic datasets on which models are checked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdsbench.data.attributes import Attribute
from hdsbench.data.datasets import Data, GraphData, NodeData
from hdsbench.data.splits import Indices, Split

# The sizes all differ, so that confusing two dimensions causes an error.
ITEM_COUNT, NODES_PER_GRAPH, FEATURE_COUNT, CLASS_COUNT = 45, 7, 10, 3
EDGE_FEATURE_COUNT = 4
_LABELS = np.arange(ITEM_COUNT) % CLASS_COUNT
_SPLIT_PARTS = np.split(np.arange(ITEM_COUNT), [27, 36])


def _create_node_data(x: NDArray[Any], edges: Indices, order: Indices) -> Data:
    new_indices = order.argsort()
    split = Split(*(new_indices[part] for part in _SPLIT_PARTS))
    return NodeData(x, edges, _LABELS[order], splits=[split])


def _create_graph_data(x: NDArray[Any], edges: Indices, order: Indices) -> Data:
    split = Split(*(part.copy() for part in _SPLIT_PARTS))
    return GraphData(x, edges, order // NODES_PER_GRAPH, _LABELS.copy(), splits=[split])


class _Layout(NamedTuple):
    graph_count: int
    nodes_per_graph: int
    create_data: Callable[[NDArray[Any], Indices, Indices], Data]


_LAYOUT_BY_LEVEL = {
    "node": _Layout(1, ITEM_COUNT, _create_node_data),
    "graph": _Layout(ITEM_COUNT, NODES_PER_GRAPH, _create_graph_data),
}


@dataclass(frozen=True)
class SyntheticDataSpec:
    """The parameters of a dataset with `ITEM_COUNT` labelled nodes or graphs.

    Attributes:
        level: "node" or "graph".
        sparse: Set about 90% of the features to zero.
        connected_fraction: The leading fraction of each graph's nodes that may have edges.
        shuffled: Permute the nodes within each graph.
        has_optional_inputs: Add edge features and the node attribute `pos`.
    """

    level: str
    sparse: bool = False
    connected_fraction: float = 1.0
    shuffled: bool = False
    has_optional_inputs: bool = False

    @property
    def node_order(self) -> Indices:
        """Node i of the data is node `node_order[i]` of the unshuffled data."""
        graph_count, graph_size, _ = _LAYOUT_BY_LEVEL[self.level]
        nodes = np.arange(graph_count * graph_size)
        if not self.shuffled:
            return nodes
        return np.lexsort((np.random.default_rng(1).random(len(nodes)), nodes // graph_size))

    def create_data(self) -> Data:
        graph_count, graph_size, create_data = _LAYOUT_BY_LEVEL[self.level]
        rng = np.random.default_rng(0)
        nodes, order = np.arange(graph_count * graph_size), self.node_order
        # Integer features, so that models for discrete node labels accept them too.
        x = rng.integers(4, size=(len(nodes), FEATURE_COUNT))
        x[nodes, np.repeat(_LABELS, len(nodes) // ITEM_COUNT)] += 3
        x *= rng.random(x.shape) < (0.1 if self.sparse else 1)
        # Each graph is a ring with random chords, so that degrees differ.
        sources = np.tile(nodes, 2)
        offsets = np.r_[np.ones_like(nodes), rng.integers(graph_size, size=len(nodes))]
        targets = sources // graph_size * graph_size + (sources + offsets) % graph_size
        edges = np.stack([sources, targets])
        is_kept = (edges % graph_size < self.connected_fraction * graph_size).all(0)
        data = create_data(x[order], order.argsort()[edges[:, is_kept]], order)
        if self.has_optional_inputs:
            data.edge_attr = data.x[data.edge_index].mean(0)[:, :EDGE_FEATURE_COUNT].copy()
            pos = rng.normal(size=(len(nodes), 3)).astype(np.float32)
            data.attributes = {"pos": Attribute("node", pos[order])}
        return data
