import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data
from torch_geometric.utils import scatter

from hdsbench import DataError, Graph, GraphData
from hdsbench.data.splits import KFoldRule
from helpers.graph_factories import create_graph_data, networkx_graphs


def test_nodes_are_sorted_by_graph():
    x, edges = [[0], [1], [2], [3]], [[0, 3], [2, 1]]
    data = GraphData(x, edges, [1, 0, 1, 0], [0, 1], edge_attr=[[7], [8]], edge_weight=[2, 3])
    assert data.batch.tolist() == [0, 0, 1, 1]
    assert data.x.ravel().tolist() == [1, 3, 0, 2]
    assert data.edge_index.tolist() == [[0, 1, 2, 3], [1, 0, 3, 2]]
    assert data.edge_attr.ravel().tolist() == [8, 8, 7, 7]
    assert data.edge_weight.tolist() == [3, 3, 2, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None, [[0], [1]], [0, 1], [0, 1]), "joins graphs 0 and 1"),
        ((None, [], [0, 2], [0, 1, 1]), "Graph 1 has no node"),
        ((None, [], [0, 1], [0]), "2 integers, one for each graph"),
        (([[1]], [], [0, 1], [0, 1]), "x has 1 rows"),
        ((None, [], [0, 1], [[0, 2], [1, 1]]), "several tasks"),
        ((None, [], [0.5], [0]), "batch must give"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(DataError, match=message):
        GraphData(*arguments)


def test_high_degrees_are_log_binned():
    hub_degrees = [15, 16, 22, 23, 32, 1000]
    edges = [
        np.repeat(np.arange(6), hub_degrees),
        np.concatenate([6 + np.arange(n) for n in hub_degrees]),
    ]
    x = GraphData(None, edges, np.zeros(1006, int), [0]).x
    assert x[:6].argmax(1).tolist() == [15, 16, 16, 17, 18, 27]


@given(networkx_graphs(), st.randoms(use_true_random=False))
def test_select_and_pool_match_pyg(graphs, random):
    batched = Graph.from_data(create_graph_data(graphs, features=3))
    batched = Graph(
        batched.x, batched.edge_index, batched.edge_index[0].float(), batch=batched.batch
    )
    graph_indices = random.choices(range(len(graphs)), k=3)
    pyg_data = Data(batched.x, batched.edge_index, edge_weight=batched.edge_weight)
    expected = Batch.from_data_list([pyg_data.subgraph(batched.batch == n) for n in graph_indices])
    actual = batched.select(torch.tensor(graph_indices))
    for field in ("x", "edge_index", "edge_weight", "batch"):
        assert torch.equal(getattr(actual, field), expected[field])
    h = torch.randn(actual.num_nodes, 2)
    for reduction in ("sum", "mean", "max"):
        torch.testing.assert_close(
            actual.pool(h, reduction), scatter(h, actual.batch, reduce=reduction)
        )


@given(st.lists(st.integers(-1, 3), max_size=60), st.sampled_from([1, 2, 5]))
def test_folds_test_each_labelled_item_once_and_are_stratified(extra_labels, test_fold_count):
    labels = np.array([0] * 10 + extra_labels)
    rule = KFoldRule(test=test_fold_count)
    runs = [rule.get_split(labels, 0, run) for run in range(10 // test_fold_count)]
    test_indices = np.concatenate([split.test for split, _ in runs])
    assert sorted(test_indices) == np.flatnonzero(labels >= 0).tolist()
    for split, folds in runs:
        assert len(folds) == 9 - test_fold_count
        assert sorted(np.concatenate(folds)) == split.train.tolist()
        assert split.nodes.tolist() == sorted(test_indices)
        expected = np.bincount(labels[labels >= 0], minlength=4) / 10
        assert (abs(np.bincount(labels[split.val], minlength=4) - expected) < 1).all()


def test_folds_are_reshuffled_for_each_seed_and_repetition():
    labels = np.arange(100) % 2
    test_sets = [
        KFoldRule().get_split(labels, *seed_and_run)[0].test.tolist()
        for seed_and_run in [(0, 0), (1, 0), (0, 10)]
    ]
    assert len(set(map(tuple, test_sets))) == 3
    assert KFoldRule(test=7).get_split(labels, 0, 3)[0].sizes == {
        "train": 20,
        "val": 10,
        "test": 70,
    }
    with pytest.raises(DataError, match="10 folds of 9"):
        KFoldRule().get_split(labels[:9], 0, 0)
