import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdsbench import DataError, NodeData, Split
from hdsbench.data.statistics import compute_statistics

VALID_ARGUMENTS = {"x": np.eye(4), "edge_index": [[0, 1], [1, 2]], "y": [0, 1, 0, 1]}
edge_lists = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=12)


def create_node_data(edges):
    return NodeData(**VALID_ARGUMENTS | {"edge_index": np.array(edges, int).reshape(-1, 2).T})


@given(edge_lists)
def test_edges_are_symmetric_without_self_loops_or_duplicates(edges):
    expected = sorted({pair for a, b in edges if a != b for pair in [(a, b), (b, a)]})
    assert list(map(tuple, create_node_data(edges).edge_index.T)) == expected


@given(edge_lists)
def test_fingerprint_ignores_edge_order_direction_and_duplicates(edges):
    reordered = [(b, a) for a, b in reversed(edges)] * 2
    assert create_node_data(edges).fingerprint == create_node_data(reordered).fingerprint


@pytest.mark.parametrize(
    "overrides",
    [
        {"y": [1, 0, 0, 1]},
        {"x": 2 * np.eye(4)},
        {"edge_index": [[0], [1]]},
        {"edge_weight": [1, 2]},
        {"splits": [Split([0], [1], [2])]},
    ],
)
def test_fingerprint_changes_with_the_data(overrides):
    assert (
        NodeData(**VALID_ARGUMENTS | overrides).fingerprint
        != NodeData(**VALID_ARGUMENTS).fingerprint
    )


def test_statistics_count_rows_edges_duplicates_and_self_loops():
    statistics = compute_statistics(create_node_data([(0, 1), (0, 1), (1, 0), (2, 2)]))
    keys = ("nodes", "edge_rows", "edges", "repeats", "loops", "isolated_nodes")
    assert [statistics[key] for key in keys] == [4, 4, 1, 2, 1, 2]


def test_bidirectional_edge_weights_are_not_summed():
    data = NodeData(
        **VALID_ARGUMENTS | {"edge_index": [[0, 1, 2], [1, 0, 1]], "edge_weight": [2, 2, 5]}
    )
    assert data.edge_weight.tolist() == [2, 2, 5, 5]


def test_unlabelled_nodes_are_removed_only_from_splits():
    data = NodeData(**VALID_ARGUMENTS | {"y": [0, 1, 0, -1], "splits": [Split([0], [1], [2, 3])]})
    assert data.counts.nodes == 4
    assert data.splits[0].test.tolist() == [2]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"x": [[0], [1], [np.nan], [2]]}, "Feature 0 of node 2 is nan"),
        ({"x": [1, 2, 3, 4]}, r"\[nodes, features\]"),
        ({"y": [0, 1]}, "4 integers"),
        ({"y": [0.5, 1, 1, 1]}, "4 integers"),
        ({"y": [0, 1, -2, 1]}, "classes from 0"),
        ({"edge_index": [[0], [4]]}, "node 4"),
        ({"edge_index": [[0, 1], [1, 2], [2, 3]]}, r"\[2, rows\]"),
        ({"edge_weight": [1, -1]}, "Edge 1 has weight -1"),
        ({"splits": [Split([0], [1], [7])]}, "outside 0 to 3"),
    ],
)
def test_invalid_arguments_raise(overrides, message):
    with pytest.raises(DataError, match=message):
        NodeData(**VALID_ARGUMENTS | overrides)
