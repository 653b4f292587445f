"""Factories and Hypothesis strategies for small graphs."""

from dataclasses import replace

import networkx as nx
import numpy as np
from hypothesis import strategies as st

import hdsbench


def create_small_data(nodes=30, features=12, density=0.15, seed=0):
    """Return a random graph with three classes, an isolated last node and a zero first row."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(nodes, features)) * (rng.random((nodes, features)) < density)
    x[0] = 0
    return hdsbench.NodeData(x, rng.integers(nodes - 1, size=(2, 2 * nodes)), np.arange(nodes) % 3)


def create_double_graph(data):
    graph = hdsbench.Graph.from_data(data)
    weights = None if data.edge_weight is None else graph.edge_weight.double()
    return replace(graph, x=graph.x.double(), edge_weight=weights)


# A single node, no edges, two components, and an isolated node.
DEGENERATE_GRAPHS = [
    nx.empty_graph(1),
    nx.empty_graph(3),
    nx.disjoint_union(nx.path_graph(4), nx.complete_graph(3)),
    nx.disjoint_union(nx.star_graph(3), nx.empty_graph(1)),
]


def create_random_graphs(count, seed=0):
    """Return `DEGENERATE_GRAPHS`, then random graphs whose density depends on index modulo 3."""
    sizes = np.random.default_rng(seed).integers(4, 12, count)
    random_graphs = [
        nx.gnp_random_graph(n, 0.25 * (1 + i % 3), seed + i) for i, n in enumerate(sizes)
    ]
    return [*DEGENERATE_GRAPHS, *random_graphs[len(DEGENERATE_GRAPHS) :]]


def create_graph_data(graphs, features=0, y=None, **options):
    """Convert NetworkX graphs to GraphData, with `features` random one-hot node labels."""
    batch = np.repeat(np.arange(len(graphs)), [len(graph) for graph in graphs])
    edges = np.array(nx.disjoint_union_all(graphs).edges, int).T
    labels = np.random.default_rng(0).integers(features or 1, size=len(batch))
    x = np.eye(features)[labels] if features else None
    y = np.arange(len(graphs)) % 3 if y is None else y
    return hdsbench.GraphData(x, edges, batch, y, **options)


@st.composite
def networkx_graphs(draw):
    shapes = st.tuples(st.integers(1, 9), st.sampled_from([0, 0.2, 0.5, 1]), st.integers(0, 99))
    return [nx.gnp_random_graph(*shape) for shape in draw(st.lists(shapes, min_size=1, max_size=5))]


@st.composite
def graphs(draw, weighted=False):
    node_count = draw(st.integers(1, 9))
    node_indices = st.integers(0, node_count - 1)
    edges = (
        np.array(draw(st.lists(st.tuples(node_indices, node_indices), max_size=20)), int)
        .reshape(-1, 2)
        .T
    )
    rng = np.random.default_rng(draw(st.integers(0, 100)))
    weights = rng.integers(0, 4, edges.shape[1]) if weighted else None
    x = rng.normal(size=(node_count, 3))
    return create_double_graph(hdsbench.NodeData(x, edges, [0] * node_count, edge_weight=weights))
