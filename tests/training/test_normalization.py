import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.preprocessing import normalize

import hdsbench
from hdsbench.training.normalization import normalize_rows
from helpers.built_ins import REGISTRY
from helpers.graph_factories import create_small_data
from helpers.training import create_problem

FEATURES = arrays(
    float, st.tuples(st.integers(1, 4), st.integers(2, 80)), elements=st.integers(0, 3)
)


def normalize_copy(x, method):
    normalize_rows(copy := torch.tensor(x), method)
    return copy.numpy()


@given(FEATURES)
def test_each_method_equals_scikit_learns_norms(x):
    x = np.vstack([x, np.zeros(x.shape[1])])
    l1, word_count = normalize(x, "l1"), abs(normalize(x, "max")).sum(1).mean()
    assert np.array_equal(normalize_copy(x, False), x)
    np.testing.assert_allclose(normalize_copy(x, True), l1)
    np.testing.assert_allclose(normalize_copy(x, "l2"), normalize(x, "l2"))
    np.testing.assert_allclose(normalize_copy(x, "scaled"), l1 * max(word_count / 32, 1))


def test_scaling_starts_above_32_words():
    for word_count, expected in [(32, 1 / 32), (256, 1 / 32), (8, 1 / 8)]:
        np.testing.assert_allclose(normalize_copy(np.ones((2, word_count)), "scaled"), expected)


@pytest.mark.parametrize(("text", "expected"), [("false", False), ("True", True), ("l2", "l2")])
def test_row_normalize_is_parsed_from_text(text, expected):
    assert REGISTRY.models.get("gcn").resolve({"row_normalize": text})["row_normalize"] == expected


def test_problem_graph_has_normalized_features():
    data = create_small_data()
    counts = hdsbench.NodeData(data.x != 0, data.edge_index, data.y)
    norms = create_problem("gcn", counts, row_normalize="l2").graph.x.norm(dim=1)
    assert set(norms.round(decimals=5).tolist()) == {0, 1}


@pytest.mark.parametrize(
    "x",
    [
        [[0.51], [0.9]],
        [[1, -1], [0, 2]],
        [[0.5, 0.25], [0, 0.75]],
        [[31, *[0] * 9, 1], [45, 1, *[0] * 9]],
    ],
    ids=["one column", "negative", "dense fractions", "an age among indicators"],
)
def test_measurements_are_not_normalized(x):
    for method in (True, "scaled", "l2"):
        assert normalize_copy(np.array(x, float), method).tolist() == x


def test_sparse_weights_are_normalized():
    np.testing.assert_allclose(normalize_copy(np.eye(10) * 0.3, True), np.eye(10))
