"""A user's labels, splits and main metric."""

import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

import hdsbench
from hdsbench import UsageError
from hdsbench.config import create_protocol
from hdsbench.data.connectivity import compute_connectivity
from hdsbench.data.user.preparation import prepare_user_data
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.registry.user_objects import normalize_datasets
from hdsbench.results.store import Store
from hdsbench.runner.plan import plan_runs
from helpers.graph_factories import create_graph_data, create_random_graphs
from helpers.user_files import create_ring, extract_schema, load_columns, write_files


def load_object(value):
    return load_dataset(normalize_datasets(value)[0], None).data


@pytest.mark.parametrize("placeholder", ["unknown", "Unlabeled", "NA", "?", "-1"])
def test_placeholders_are_unlabelled_unless_the_schema_overrides(placeholder, tmp_path):
    labels = ["1", "2", placeholder] * 4
    data = load_columns(tmp_path, label=labels)
    assert data.y.tolist() == [0, 1, -1] * 4
    assert f"no label: {placeholder!r}" in data.notes
    assert load_columns(tmp_path, "unlabelled = []", label=labels).output_count == 3


@pytest.mark.parametrize(
    "labels", [["mild", "severe", "None"], ["EU", "AS", "NA"], ["0", "1", "-1"]]
)
def test_ambiguous_placeholder_raises(labels, tmp_path):
    with pytest.raises(UsageError, match="could be a class") as error:
        load_columns(tmp_path, label=labels * 4)
    assert load_columns(tmp_path, extract_schema(error), label=labels * 4).output_count == 2


@pytest.mark.parametrize(
    "labels", [np.arange(100, 280, 3), np.arange(60) % 5 / 2], ids=["counts", "fractions"]
)
def test_regression_target_requires_label_type(labels, tmp_path):
    with pytest.raises(UsageError, match="looks like a quantity") as error:
        load_columns(tmp_path, label=labels)
    data = load_columns(tmp_path, extract_schema(error), label=labels)
    assert data.output_count == len(set(labels))


def test_consecutive_integers_are_classes_and_sparse_integers_are_not(tmp_path):
    assert load_columns(tmp_path, label=np.arange(400) % 40).output_count == 40
    with pytest.raises(UsageError, match="look like a quantity"):
        load_object(hdsbench.NodeData(None, [], np.arange(100) // 2 * 2))


PARTS = np.repeat(["train", "val", "test"], [6, 2, 4])


@pytest.mark.parametrize(
    "columns",
    [
        {"subset": np.char.upper(PARTS)},
        {f"{part}_mask": part == PARTS for part in PARTS},
        {f"is_{part}": (part == PARTS) * 1 for part in PARTS},
    ],
)
def test_split_columns_are_not_features(columns, tmp_path):
    data = load_columns(tmp_path, **columns)
    assert not data.has_features
    assert [part.tolist() for part in data.splits[0].parts] == [
        [0, 1, 2, 3, 4, 5],
        [6, 7],
        [8, 9, 10, 11],
    ]


def test_validation_holdout_preserves_the_test_set(tmp_path):
    (split,) = load_columns(tmp_path, split=["train"] * 20 + ["test"] * 10).splits
    assert split.sizes == {"train": 16, "val": 4, "test": 10}
    assert split.test.tolist() == list(range(20, 30))


def test_class_outside_all_masks_is_unlabelled():
    y, position = torch.tensor([0, 1, 2] * 6), torch.arange(18) // 6
    masks = {
        f"{part}_mask": (position == n) & (y != 1)
        for n, part in enumerate(["train", "val", "test"])
    }
    data = load_object(Data(torch.rand(18, 2), torch.tensor([[0], [1]]), y=y, **masks))
    assert data.y.tolist() == [0, -1, 1] * 6
    assert data.class_names == ["0", "2"]


@given(st.integers(0, 99), st.sampled_from(["official", "70/10/20"]))
def test_random_splits_group_duplicates_and_cover_all_nodes(seed, splits):
    rng = np.random.default_rng(seed)
    source_rows = rng.permutation(np.repeat(np.arange(40), rng.integers(1, 5, 40)))
    original = hdsbench.NodeData(rng.normal(size=(40, 8))[source_rows], [[0], [1]], source_rows % 2)
    data = prepare_user_data(original)
    assert data.fingerprint != original.fingerprint
    protocol = create_protocol(runs=2, seed=seed, splits=splits, epochs=1, patience=1, min_epochs=0)
    for run in plan_runs(data, protocol):
        assert run.split.nodes.tolist() == list(range(len(source_rows)))
        assert sum(len(set(source_rows[part])) for part in run.split.parts) == 40


def test_duplicates_with_common_features_require_equal_neighbours():
    x, edges = np.arange(300)[:, None] % 50, [[0, 0, 0], [100, 150, 151]]
    canonical_indices = prepare_user_data(
        hdsbench.NodeData(x, edges, np.arange(300) % 2)
    ).canonical_indices
    assert np.flatnonzero(canonical_indices != np.arange(300)).tolist() == [150]


def test_connectivity_counts_duplicate_graphs():
    graphs = create_random_graphs(30)
    expected = sum(
        any(networkx.is_isomorphic(g, h) for h in graphs[:n]) for n, g in enumerate(graphs)
    )
    reversed_copies = [networkx.relabel_nodes(g, {n: len(g) - n for n in g}) for g in graphs[5:12]]
    data = create_graph_data([*graphs, *reversed_copies])
    assert compute_connectivity(data)["repeated_graphs"] == expected + 7


@pytest.mark.parametrize(
    ("sizes", "metric"),
    [
        ([55, 45], "accuracy"),
        ([14, 86], "roc-auc"),
        ([40, 30, 30], "accuracy"),
        ([80, 10, 10], "macro-f1"),
    ],
)
def test_main_metric_depends_on_class_balance(sizes, metric):
    y = np.repeat(range(len(sizes)), sizes)
    assert load_object(hdsbench.NodeData(None, [], y)).metric == metric


def test_churn_table_runs_end_to_end(tmp_path):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 600)
    nodes = pd.DataFrame(
        {
            "id": range(600),
            "age": age,
            "income": rng.lognormal(11, 1, 600).round(),
            "created": rng.integers(1.6e9, 1.7e9, 600),
            "churned": (rng.random(600) < 1 / (1 + np.exp((78 - age) / 8))) * 1,
        }
    )
    write_files(tmp_path, {"nodes.csv": nodes, "edges.csv": create_ring(600)})
    options = {"label_column": "churned", "runs": 3, "out": tmp_path / "leaderboard", "quiet": True}
    table = hdsbench.run("mlp,logistic", tmp_path, **options).set_index("model")
    assert set(table.metric) == {"roc-auc"}
    assert table["mean"]["logistic"] > 85
    assert table["mean"]["mlp"] == pytest.approx(table["mean"]["logistic"], abs=2)

    (key,) = hdsbench.run("logistic", tmp_path, metric="Macro_F1", **options).key
    record = Store(options["out"]).records[key]
    assert record.dataset.options == {"metric": "macro-f1", "label_column": "churned"}
    assert len(pd.read_csv(options["out"] / "results.csv")) == 3
    (path,) = options["out"].glob(f"records/*{key}.json")
    assert hdsbench.rerun(path, dataset=tmp_path, out=options["out"], quiet=True).key[0] == key
