"""Exact counts of the induced subgraphs of 3 and 4 nodes.

Formulas in the degrees and the triangles count each graphlet as a subgraph that need not be
induced. The same formulas on the graphlets themselves give the number of copies of each in each
other, and solving that triangular system leaves the induced counts.

Edges point to their endpoint of higher degree, which keeps the cost of a hub low. In that order, a
triangle's nodes are a < b < c.
"""

from math import comb
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array
from torch import Tensor

from hdsbench import Graph, precomputed

GraphletSize = Literal[3, 4]

# The edges of each graphlet, as pairs of digits. No graphlet contains a later one.
GRAPHLETS = {
    3: {"empty": "", "edge": "01", "wedge": "01 12", "triangle": "01 12 02"},
    4: {
        "empty": "",
        "edge": "01",
        "matching": "01 23",
        "wedge": "01 12",
        "triangle": "01 12 02",
        "star": "01 02 03",
        "path": "01 12 23",
        "paw": "01 12 02 23",
        "cycle": "01 12 23 03",
        "diamond": "01 12 23 03 02",
        "clique": "01 12 23 03 02 13",
    },
}


@precomputed
def count_graphlets(graph: Graph, size: GraphletSize) -> Tensor:
    """Return the induced counts [graphs, graphlets] in float64, in the order of `GRAPHLETS`."""

    def count_copies(edges: NDArray[np.int64], node_count: int) -> list[int]:
        counts = _count_subgraphs(_orient_edges(edges, node_count), size)
        return [counts[name] for name in GRAPHLETS[size]]

    edge_lists = graph.positions.cpu().numpy()[graph.edge_index.cpu().numpy()]
    edge_lists = np.split(edge_lists, graph.edge_counts.cumsum(0)[:-1].tolist(), axis=1)
    copies = list(map(count_copies, edge_lists, graph.sizes.tolist()))
    containment = [count_copies(_parse_edges(text), size) for text in GRAPHLETS[size].values()]
    induced = solve_triangular(np.array(containment, float).T, np.array(copies, float).T)
    return torch.from_numpy(induced.T).to(graph.x.device)


def _parse_edges(text: str) -> NDArray[np.int64]:
    edges = np.array([list(pair) for pair in text.split()], np.int64).reshape(-1, 2).T
    return np.hstack([edges, edges[::-1]])


def _orient_edges(edges: NDArray[np.int64], node_count: int) -> csr_array:
    """Renumber the nodes by ascending degree, and return the upper triangle of the adjacency."""
    ranks = np.bincount(edges[0], minlength=node_count).argsort().argsort()
    sources, targets = ranks[edges[:, ranks[edges[0]] < ranks[edges[1]]]]
    return csr_array((np.ones_like(sources), (sources, targets)), (node_count, node_count))


def _count_subgraphs(upper: csr_array, size: int) -> dict[str, int]:
    """Count each graphlet's copies on sets of `size` nodes, induced or not."""
    node_count, edge_count = upper.shape[0], upper.nnz
    degrees = upper.sum(0) + upper.sum(1)
    ac_triangles = (upper @ upper) * upper
    triangle_count, wedge_count = int(ac_triangles.sum()), _count_pairs(degrees)

    def count_completions(used_count: int) -> int:
        return comb(max(node_count - used_count, 0), size - used_count)

    counts = {
        "empty": count_completions(0),
        "edge": edge_count * count_completions(2),
        "wedge": wedge_count * count_completions(3),
        "triangle": triangle_count * count_completions(3),
    }
    if size == 3:
        return counts
    bc_triangles = (upper.T @ upper) * upper
    ab_triangles = (ac_triangles.sign() @ bc_triangles.sign().T) * upper
    edge_triangles = ab_triangles + ac_triangles + bc_triangles
    node_triangles = (edge_triangles.sum(0) + edge_triangles.sum(1)) // 2
    # A 4-cycle is two paths from its last node to the opposite node, through earlier nodes.
    paths = (upper.T @ (upper + upper.T)).tocoo()
    return counts | {
        "matching": comb(edge_count, 2) - wedge_count,
        "star": (degrees * (degrees - 1) * (degrees - 2) // 6).sum(),
        "path": (degrees - 1) @ upper @ (degrees - 1) - 3 * triangle_count,
        "paw": node_triangles @ (degrees - 2),
        "cycle": _count_pairs(paths.data[paths.col < paths.row]),
        "diamond": _count_pairs(edge_triangles.data),
        "clique": _count_cliques(upper),
    }


def _count_pairs(set_sizes: NDArray[np.int64]) -> int:
    return int((set_sizes * (set_sizes - 1) // 2).sum())


def _count_cliques(upper: csr_array) -> int:
    """Count the 4-cliques, as the triangles among each node's later neighbours."""
    is_edge, clique_count = upper.astype(bool).toarray(), 0
    for node in np.flatnonzero(np.diff(upper.indptr) >= 3):
        neighbors = upper.indices[upper.indptr[node] : upper.indptr[node + 1]]
        block = is_edge[neighbors[:, None], neighbors].astype(np.float32)
        clique_count += int((block @ block * block).sum(dtype=np.float64))
    return clique_count
