"""Snapshots undo any change to Python objects, and detect any write to an array."""

import random
from copy import deepcopy

import networkx
import numpy as np
import pandas as pd
import pytest
import scipy
import torch
from hypothesis import given
from hypothesis import strategies as st

from hdsbench.training.randomness import seed_everything
from hdsbench.training.snapshot import Snapshot

SCALARS = st.integers() | st.text(max_size=2) | st.none()
NESTED = st.recursive(
    st.sets(st.integers()) | SCALARS,
    lambda items: (
        st.lists(items, max_size=3) | st.dictionaries(st.text(max_size=2), items, max_size=3)
    ),
)


def list_containers(value):
    if isinstance(value, list | dict | set):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from list_containers(item)


@given(st.lists(NESTED, max_size=3), st.data())
def test_restore_undoes_any_changes(root, data):
    expected, snapshot = deepcopy(root), Snapshot([("root", root)])
    for container in data.draw(st.lists(st.sampled_from(list(list_containers(root))), min_size=1)):
        if data.draw(st.booleans()):
            container.clear()
        if isinstance(container, dict):
            container["new"] = 1
        elif isinstance(container, set):
            container.add("new")
        else:
            container.append("new")
    assert snapshot.restore().startswith("root")
    assert root == expected
    assert snapshot.restore() is None


@given(
    st.integers(2, 20_000),
    st.sampled_from([torch.float32, torch.int64, torch.bool, torch.float16]),
    st.booleans(),
    st.data(),
)
def test_changed_or_moved_element_is_detected(size, dtype, is_numpy, data):
    indices = st.lists(st.integers(0, size - 1), min_size=2, max_size=2, unique=True)
    first, second = data.draw(indices)
    array = np.zeros(size) if is_numpy else torch.zeros(size, dtype=dtype)
    array[first] = 1
    snapshot = Snapshot([("holder", {"array": array})])
    array[second] = 1
    assert snapshot.find_modified_array() == "holder['array']"
    array[first] = 0
    assert snapshot.find_modified_array() == "holder['array']"
    array[first], array[second] = 1, 0
    assert snapshot.find_modified_array() is None


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_write_to_sparse_tensor_is_detected(layout):
    matrix = torch.eye(3).to_sparse(layout=layout)
    snapshot = Snapshot([("matrix", matrix)])
    assert snapshot.find_modified_array() is None
    matrix.values()[0] = 2
    assert snapshot.find_modified_array() == "matrix"


def test_generator_is_reported_and_not_rewound():
    generator, reference = np.random.default_rng(0), np.random.default_rng(0)
    snapshot = Snapshot([("generator", generator)])
    first = generator.random()
    assert snapshot.restore() == "generator"
    assert [first, generator.random()] == list(reference.random(2))


@pytest.mark.parametrize("create", [pd.DataFrame, scipy.sparse.lil_array, scipy.sparse.csr_matrix])
def test_write_to_dataframe_or_scipy_matrix_is_detected(create):
    matrix = create(np.ones((3, 3)))
    snapshot = Snapshot([("matrix", matrix)])
    getattr(matrix, "iloc", matrix)[0, 1] = 2
    assert snapshot.find_modified_array() == "matrix"


def test_internal_state_of_library_objects_is_not_reported():
    matrix = scipy.sparse.random_array((30, 30), density=0.2, format="csr", rng=0)
    product, graph, activation = matrix @ matrix, networkx.path_graph(3), torch.nn.ReLU()
    functions = [random.shuffle, np.random.choice, scipy.stats.norm]
    snapshot = Snapshot([("objects", [product, graph, activation, functions])])
    product.sort_indices()
    activation.eval()
    seed_everything(1)
    assert graph.degree[1] == 2
    assert snapshot.find_modified_array() is None
    assert snapshot.restore() is None
    assert activation.training
