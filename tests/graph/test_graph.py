import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

import hdsbench
from hdsbench.graph.graph import reads_sparse_features
from helpers.dense_operators import DenseOperators
from helpers.graph_factories import create_double_graph, create_small_data, graphs


@given(graphs() | graphs(weighted=True))
def test_operators_match_dense_definitions(graph):
    dense = DenseOperators(graph)
    assert_close(graph.degree, dense.degree)
    assert_close(graph.adjacency() @ dense.eye, dense.a)
    assert_close(graph.adjacency("columns") @ dense.eye, dense.walk)
    assert_close(graph.adjacency("rows") @ dense.eye, dense.walk.T)
    assert_close(graph.adjacency("symmetric") @ dense.eye, dense.symmetric)
    assert_close(graph.propagate(graph.x), dense.gcn @ graph.x)


@pytest.mark.parametrize(("density", "is_sparse"), [(0.0, True), (0.1, True), (0.9, False)])
def test_features_are_sparse_only_at_low_density(density, is_sparse):
    graph = create_double_graph(create_small_data(density=density))
    assert not reads_sparse_features(graph)
    weight = torch.randn(12, 4, dtype=torch.float64)
    assert_close(graph.features @ weight, graph.x @ weight)
    assert reads_sparse_features(graph) == is_sparse


def test_precomputed_runs_once_per_graph_and_arguments():
    calls = []

    @hdsbench.precomputed
    def scale_features(graph, factor):
        calls.append(factor)
        return graph.x * factor

    first = create_double_graph(create_small_data(seed=1))
    second = create_double_graph(create_small_data(seed=2))
    for graph, factor in [(first, 2), (first, 2), (first, 3), (second, 2)]:
        assert_close(scale_features(graph, factor), graph.x * factor)
    assert calls == [2, 3, 2]
