"""Tables that could plausibly be misinterpreted."""

import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import hdsbench
from hdsbench import UsageError
from hdsbench.data.pyg import convert_to_data
from helpers.user_files import create_ring, extract_schema, load_columns, load_files, load_path

NODE_COUNT = 120
RNG = np.random.default_rng(0)
LABELS = RNG.choice(["a", "b", "c"], NODE_COUNT)
NODES = pd.DataFrame({"id": range(NODE_COUNT), "label": LABELS})
RING = create_ring(NODE_COUNT)
PAYMENTS = RING.set_axis(["payer", "payee"], axis=1)


@pytest.mark.parametrize("offset", [0, 1])
def test_column_referenced_by_edges_overrides_the_default_index(offset):
    users = RNG.permutation(NODE_COUNT) + offset
    data = hdsbench.read_graph((pd.DataFrame({"label": LABELS, "user": users}), RING + offset))
    assert list(data.ids) == list(map(str, users))


def test_a_third_column_of_ids_is_ambiguous(tmp_path):
    edges = PAYMENTS.assign(step=RNG.integers(40, size=NODE_COUNT))[["step", "payer", "payee"]]
    with pytest.raises(UsageError, match="step, payer, payee contain ids") as error:
        load_files(tmp_path, {"nodes.csv": NODES, "edges.csv": edges})
    data = load_files(tmp_path, {"dataset.toml": extract_schema(error)})
    assert np.bincount(data.edge_index[0]).tolist() == [2] * NODE_COUNT


def test_rating_column_is_not_an_endpoint():
    data = hdsbench.read_graph((NODES, PAYMENTS.assign(rating=RNG.integers(5, size=NODE_COUNT))))
    assert data.counts.edges == NODE_COUNT


@pytest.mark.parametrize("matrix", [np.eye(NODE_COUNT, k=1, dtype=int), RING.to_numpy().T])
def test_a_matrix_is_not_read_as_an_edge_list(matrix):
    with pytest.raises(UsageError, match="looks like a matrix"):
        hdsbench.read_graph((NODES, pd.DataFrame(matrix)))


@pytest.mark.parametrize("id_format", ["{}.0", "{:04}"])
def test_inconsistent_id_formats_raise(id_format, tmp_path):
    edges = RING.assign(target=RING.target.map(id_format.format))
    with pytest.raises(UsageError, match="and the id is '1'"):
        load_files(tmp_path, {"nodes.csv": NODES, "edges.csv": edges})


def test_endpoint_columns_may_have_the_same_name(tmp_path):
    edges = RING.set_axis(["node_id", "node_id"], axis=1)
    assert load_files(tmp_path, {"nodes.csv": NODES, "edges.csv": edges}).counts.edges == NODE_COUNT


@pytest.mark.parametrize(
    ("labels", "columns", "message"),
    [
        (LABELS, pd.get_dummies(LABELS), "columns a, b, c determine"),
        (LABELS, pd.get_dummies(LABELS, dtype=int, drop_first=True), "columns b, c determine"),
        (LABELS == "a", {"refund": (LABELS == "a") * RNG.random(NODE_COUNT)}, "column refund is 0"),
        (LABELS, {"sub": LABELS + RNG.integers(10, size=NODE_COUNT).astype(str)}, "sub determines"),
    ],
    ids=["one-hot", "one-hot without the first class", "zero", "subcategory"],
)
def test_encoded_label_is_detected_as_leakage(labels, columns, message, tmp_path):
    with pytest.raises(UsageError, match=message) as error:
        load_columns(tmp_path, label=labels, **columns)
    data = load_columns(tmp_path, extract_schema(error), label=labels, **columns)
    assert data.counts.features == 0


def test_a_measurement_that_separates_the_classes_is_a_feature(tmp_path):
    age = RNG.integers(20, 50, NODE_COUNT)
    assert load_columns(tmp_path, label=age > 35, age=age).counts.features == 1


@pytest.mark.parametrize(
    "columns",
    [
        {"is_train": np.arange(NODE_COUNT) < 90},
        {"subset": np.repeat(["train", "unused", "train", "test"], 30)},
    ],
    ids=["is_train", "unused"],
)
def test_alternative_split_columns_are_not_features(columns, tmp_path):
    data = load_columns(tmp_path, **columns)
    assert data.counts.features == 0
    assert data.splits[0].test.tolist() == list(range(90, NODE_COUNT))


def test_valid_mask_is_the_validation_set():
    part = torch.arange(NODE_COUNT) // 40
    masks = {"train_mask": part == 0, "valid_mask": part == 1, "test_mask": part == 2}
    graph = Data(
        edge_index=torch.tensor(RING.to_numpy().T), y=torch.arange(NODE_COUNT) % 2, **masks
    )
    graph.num_nodes = NODE_COUNT
    assert convert_to_data(graph).splits[0].val.tolist() == list(range(40, 80))


def test_an_unknown_part_name_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="'holdout', not train, val or test"):
        load_columns(tmp_path, subset=np.repeat(["train", "holdout"], 60))


def test_pandas_dtypes_determine_column_roles():
    nodes = NODES.assign(
        postcode=pd.Categorical(RNG.choice([10001, 60601, 94110], NODE_COUNT)),
        duration=pd.to_timedelta(RNG.random(NODE_COUNT), "h"),
    )
    roles = hdsbench.read_graph((nodes, RING)).column_roles["nodes"]
    assert roles["postcode"] == "category"
    assert roles["duration"] == "number, scaled"


def test_a_label_that_repeats_the_id_is_not_the_class(tmp_path):
    networkx.write_gexf(networkx.karate_club_graph(), tmp_path / "karate.gexf")
    assert list(load_path(tmp_path).class_names) == ["Mr. Hi", "Officer"]
