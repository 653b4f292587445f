"""The input signals of GS-SVM: the node features, or eccentricity, degree and clustering.

The structural signals ignore edge weights. Each is computed for a whole batch at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from hdsbench import Graph

Signal = Literal["features", "eccentricity", "degree", "clustering"]

# The number of breadth-first searches per graph that run together.
SOURCE_CHUNK_SIZE = 256


def select_default_signals(graph: Graph) -> tuple[Signal, ...]:
    """Return the paper's signals, without the eccentricity if any graph is disconnected."""
    if graph.has_features:
        return ("features",)
    sources, targets = graph.edge_index.cpu().numpy()
    offsets = np.searchsorted(sources, np.arange(graph.num_nodes + 1))
    edges = csr_array((np.ones(len(sources)), targets, offsets), (graph.num_nodes,) * 2)
    # With symmetric edges, the strong components are the weak ones, and need no transposed copy.
    component_count = connected_components(edges, connection="strong", return_labels=False)
    if component_count > graph.num_graphs:
        return ("degree", "clustering")
    return ("eccentricity", "degree", "clustering")


def compute_signals(graph: Graph, names: Sequence[Signal]) -> Tensor:
    """Return the signals with these `names`, [nodes, signals], in float64."""
    return torch.column_stack([_SIGNAL_FUNCTIONS[name](graph).double() for name in names])


def compute_degree(graph: Graph) -> Tensor:
    return graph.edge_index[0].bincount(minlength=graph.num_nodes)


def compute_eccentricity(graph: Graph) -> Tensor:
    """Return each node's greatest distance to a node of its connected component.

    Column c is a breadth-first search from node c of every graph. A node's eccentricity is the
    last step at which a search reaches it.
    """
    adjacency = replace(graph, edge_weight=None).adjacency("none", True)
    positions = graph.positions
    result = graph.x.new_zeros(graph.num_nodes)
    for sources in torch.arange(int(graph.sizes.max())).split(SOURCE_CHUNK_SIZE):
        reached = (positions[:, None] == sources.to(positions.device)).to(result.dtype)
        counts, distance = reached.sum(1), 0
        while True:
            reached, previous_counts = (adjacency @ reached).clamp_(max=1), counts
            counts, distance = reached.sum(1), distance + 1
            if torch.equal(counts, previous_counts):
                break
            result = result.maximum((counts > previous_counts) * distance)
    return result


def compute_clustering(graph: Graph) -> Tensor:
    """Return the fraction of pairs of each node's neighbours that are adjacent.

    U holds each edge once, directed to the endpoint of higher degree, so a triangle is a → b → c
    with a → c. UU counts it at (a, c), and UᵀU at (b, c). The orientation keeps the cost of a
    high-degree node low.
    """
    degrees, edges, node_count = compute_degree(graph), graph.edge_index, graph.num_nodes
    rank = degrees * node_count + torch.arange(node_count, device=edges.device)
    edges = edges[:, rank[edges[0]] < rank[edges[1]]]
    ones = graph.x.new_ones(edges.shape[1], dtype=torch.float64)
    shape = (node_count, node_count)
    oriented = torch.sparse_coo_tensor(edges, ones, shape, check_invariants=False).coalesce()
    triangles = ones.new_zeros(node_count)
    for left, endpoints in ((oriented, (0, 1)), (oriented.t().coalesce(), (0,))):
        triangle_counts = torch.sparse.mm(left, oriented).sparse_mask(oriented)
        for endpoint in endpoints:
            triangles.index_add_(0, triangle_counts.indices()[endpoint], triangle_counts.values())
    return 2 * triangles / (degrees * (degrees - 1)).clamp(min=1)


_SIGNAL_FUNCTIONS: dict[Signal, Callable[[Graph], Tensor]] = {
    "features": lambda graph: graph.x,
    "eccentricity": compute_eccentricity,
    "degree": compute_degree,
    "clustering": compute_clustering,
}
