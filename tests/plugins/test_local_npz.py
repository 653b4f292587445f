import numpy as np
import pytest
from scipy.sparse import csr_array

from hdsbench import UsageError
from hdsbench.registry.dataset_loading import load_dataset
from helpers.built_ins import REGISTRY

X = np.array([[0.5, 0], [0, -2], [3, 0], [0, 0]])
ARRAYS = {"node_features": X, "edges": [[0, 1], [1, 2], [1, 0]], "node_labels": [1, 5, 5, -1]}
MASKS = {
    f"{part}_masks": np.eye(4, dtype=int)[[i]] for i, part in enumerate(["train", "val", "test"])
}


def create_csr_arrays(prefix, dense):
    matrix = csr_array(dense)
    return {
        f"{prefix}_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")
    }


CSR = (
    create_csr_arrays("adj", np.diag([2.0, 1, 0], 1))
    | create_csr_arrays("attr", X)
    | {"labels": [1, 5, 5, -1]}
)


def load_npz(directory, arrays):
    np.savez(
        directory / "mine.npz",
        **{name: array for name, array in arrays.items() if array is not None},
    )
    return load_dataset(REGISTRY.datasets.get(str(directory / "mine.npz")), None).data


@pytest.mark.parametrize("arrays", [ARRAYS, CSR], ids=["arrays", "CSR"])
def test_both_layouts_keep_real_features(arrays, tmp_path):
    data = load_npz(tmp_path, arrays)
    assert data.x.tolist() == X.tolist()
    assert data.edge_index.T.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert data.y.tolist() == [0, 1, 1, -1]
    assert data.class_names == ["1", "5"]


def test_weights_names_and_masks_are_read(tmp_path):
    data = load_npz(tmp_path, CSR | MASKS | {"node_names": list("abcd")})
    assert data.edge_weight.tolist() == [2, 2, 1, 1]
    assert data.ids == list("abcd")
    assert [part.tolist() for part in data.splits[0].parts] == [[0], [1], [2]]


def test_minus_one_is_a_class_in_signed_binary_labels(tmp_path):
    assert load_npz(tmp_path, ARRAYS | {"node_labels": [-1, 1, np.nan, 1]}).y.tolist() == [
        0,
        1,
        -1,
        1,
    ]


class MaliciousPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_a_pickle_is_never_loaded(tmp_path):
    pickled = np.array([MaliciousPickle(tmp_path / "unpickled")] * 4)
    assert load_npz(tmp_path, CSR | {"node_names": pickled}).notes[0] == "not read: node_names"
    with pytest.raises(UsageError, match="pickles are never loaded"):
        load_npz(tmp_path, CSR | {"labels": pickled})
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "It needs edges and node_labels.*It has x"),
        (ARRAYS | {"node_labels": None}, "no array node_labels"),
        (ARRAYS | {"node_labels": [0.5, 1, 1, 0]}, "regression"),
        (ARRAYS | {"edges": [[0, 4]]}, "contains node 4"),
        (ARRAYS | {"node_features": X * np.nan}, "Feature 0 of node 0 is nan"),
        (ARRAYS | MASKS | {"test_masks": None}, "no array test_masks"),
        (ARRAYS | MASKS | {"val_masks": MASKS["test_masks"]}, "must not overlap"),
        (CSR | {"attr_indices": [0, 1, 10**6]}, "attr_ arrays are not a valid CSR matrix"),
        (CSR | {"attr_shape": [4, 10**12]}, "the limit is"),
        (CSR | {"adj_data": [-1.0, 1]}, "has weight -1"),
    ],
)
def test_invalid_archive_raises_usage_error(arrays, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        load_npz(tmp_path, arrays)


@pytest.mark.parametrize(
    ("name", "message"), [("a.npz", "not a valid archive"), ("a.pt", "no known format")]
)
def test_unsupported_file_raises_usage_error(name, message, tmp_path):
    (tmp_path / name).write_text("text")
    with pytest.raises(UsageError, match=message):
        load_dataset(REGISTRY.datasets.get(str(tmp_path / name)), None)


@pytest.mark.parametrize("name", ["minesweeper", "photo"])
def test_published_archives_load_by_path(name, real_data):
    directory, dataset = real_data(name), REGISTRY.datasets.get(name)
    expected = load_dataset(dataset, directory).data
    actual = load_dataset(
        REGISTRY.datasets.get(str(dataset.files[0].find_local_path(directory))), None
    ).data
    assert actual.counts == expected.counts
    assert len(actual.splits) == len(expected.splits)
    assert (actual.y == expected.y).all()
    assert actual.metric == {"minesweeper": "roc-auc", "photo": "accuracy"}[name]
