"""OGB's formats, tested on real molecules and on small synthetic files in its layout."""

import gzip
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import hdsbench
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.tasks import infer_target
from hdsbench_datasets.open_graph_benchmark import _disable_version_check
from helpers.built_ins import REGISTRY

RNG = np.random.default_rng(0)


def write_tables(root, name, split, item_count, **tables):
    directory = root / "OGB" / name.replace("-", "_")
    parts = zip(("train", "valid", "test"), np.array_split(np.arange(item_count), 3), strict=True)
    files = {f"raw/{key.replace('_', '-')}": table for key, table in tables.items()}
    for file, table in (files | {f"split/{split}/{part}": rows for part, rows in parts}).items():
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        text = pd.DataFrame(table).to_csv(index=False, header=False).replace('""', "")
        (directory / f"{file}.csv.gz").write_bytes(gzip.compress(text.encode()))
    return directory


def write_molecules(root, name, labels):
    """Write two-atom molecules and a final single atom. Node feature 0 encodes the label."""
    graph_count = len(labels)
    first_atom_codes = np.nan_to_num(labels[:, 0]).astype(int).repeat(2)
    return write_tables(
        *(root, name, "scaffold", graph_count),
        graph_label=labels,
        num_node_list=[2] * (graph_count - 1) + [1],
        num_edge_list=[1] * (graph_count - 1) + [0],
        node_feat=np.c_[5 + first_atom_codes, RNG.integers(2, size=2 * graph_count)][:-1],
        edge=[[0, 1]] * (graph_count - 1),
        edge_feat=RNG.integers(3, size=(graph_count - 1, 1)),
    )


def create_multilabel_targets(item_count, task_count):
    labels = np.tile(np.arange(item_count)[:, None] % 2, task_count).astype(float)
    labels[:, 1:][RNG.random((item_count, task_count - 1)) < 0.3] = np.nan
    return labels


def load_data(name, root):
    return load_dataset(REGISTRY.datasets.get(name), root).data


@pytest.mark.parametrize(
    ("name", "split_sizes"),
    [("ogbg-molbace", [1210, 151, 152]), ("ogbg-molbbbp", [1631, 204, 204])],
)
def test_real_molecules_agree_with_ogbs_reader(name, split_sizes, real_data):
    data_directory = real_data(name)
    raw_directory = data_directory / "OGB" / name.replace("-", "_") / "raw"
    with _disable_version_check():
        from ogb.io.read_graph_raw import read_csv_graph_raw
    expected = read_csv_graph_raw(str(raw_directory), add_inverse_edge=True)
    data = load_data(name, data_directory)
    assert [len(part) for part in data.splits[0].parts] == split_sizes
    assert np.array_equal(data.y, np.loadtxt(raw_directory / "graph-label.csv.gz"))
    node_counts = [graph["num_nodes"] for graph in expected]
    assert np.bincount(data.batch).tolist() == node_counts
    offsets = np.cumsum([0, *node_counts[:-1]])
    edges = [graph["edge_index"] + offset for graph, offset in zip(expected, offsets, strict=True)]
    assert data.edge_index.T.tolist() == sorted(np.hstack(edges).T.tolist())
    codes = np.concatenate([graph["node_feat"] for graph in expected])
    shifts = data.x.nonzero()[1].reshape(codes.shape) - codes
    assert (shifts == shifts[0]).all()


def test_molbbbp_with_wrong_counts_raises(tmp_path):
    write_molecules(tmp_path, "ogbg-molbbbp", np.arange(12.0)[:, None] % 2)
    with pytest.raises(hdsbench.DataError, match=r"expected Counts.*found Counts\(nodes=23,"):
        load_data("ogbg-molbbbp", tmp_path)


def test_a_blank_line_is_a_missing_label(tmp_path):
    labels = np.arange(12.0)[:, None] % 2
    labels[2] = np.nan
    write_molecules(tmp_path, "ogbg-molhiv", labels)
    data = load_data("ogbg-molhiv", tmp_path)
    assert data.y[:4].tolist() == [0, 1, -1, 1]
    assert data.splits[0].train.tolist() == [0, 1, 3]
    assert data.counts.nodes == 23
    assert data.edge_attr.shape[0] == 22


def test_archive_and_directory_have_the_same_fingerprint(tmp_path):
    directory = write_molecules(tmp_path, "ogbg-moltox21", create_multilabel_targets(12, 12))
    expected = load_data("ogbg-moltox21", tmp_path).fingerprint
    directory.rename(directory.with_name("tox21"))
    shutil.make_archive(directory.with_name("tox21"), "zip", directory.parent, "tox21")
    assert load_data("OGBG_molTox21", tmp_path).fingerprint == expected


@pytest.mark.parametrize(
    ("name", "output_count"),
    [("ogbg-molhiv", 2), ("ogbg-moltox21", 12), ("ogbg-molmuv", 17), ("ogbn-arxiv", 40)],
)
def test_metrics_match_ogb_evaluators(name, output_count):
    dataset, logits = REGISTRY.datasets.get(name), RNG.normal(size=(200, output_count)).round(1)
    labels = RNG.integers(output_count, size=200)
    if output_count in (12, 17):
        labels = RNG.integers(-1, 2, (200, output_count))
        labels[:, 0] = 0
    expected = REGISTRY.metrics.get(dataset.metric).score(labels, logits)
    probabilities = infer_target(labels).to_probabilities(logits)
    assert dataset.evaluator(labels, probabilities) == pytest.approx(expected)


def test_each_task_type_runs_with_its_metric(tmp_path):
    write_molecules(tmp_path, "ogbg-moltox21", create_multilabel_targets(60, 12))
    y, edges = np.arange(60) % 2, np.c_[np.arange(58), np.arange(2, 60)]
    write_tables(
        tmp_path, "ogbn-arxiv", "time", 60, edge=edges, node_label=y, node_feat=np.eye(2)[y]
    )
    proteins = {"node_label": create_multilabel_targets(60, 112), "edge_feat": np.eye(2)[y[:58]]}
    write_tables(tmp_path, "ogbn-proteins", "species", 60, edge=edges, **proteins)
    datasets = "ogbg-moltox21,ogbn-arxiv,ogbn-proteins"
    options = {"out": tmp_path / "leaderboard", "data_dir": tmp_path, "runs": 4, "epochs": 40}

    table = hdsbench.run("gcn,gs-svm", datasets, quiet=True, **options).set_index("model")

    assert table.loc["gcn"].metric.tolist() == ["roc-auc", "accuracy", "roc-auc"]
    assert table.loc["gcn"]["mean"].min() > 90
    assert table.loc["gs-svm"].status.tolist() == ["unsupported", "ok", "unsupported"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ogbg-molesol", "regression"),
        ("ogbg-code2", "sequences"),
        ("ogbn-mag", "heterogeneous"),
        ("ogbn-papers100M", "too many"),
        ("ogbl-collab", "link prediction"),
        ("ogbg-molbce", "no such dataset.*ogbg-molbace"),
    ],
)
def test_unsupported_datasets_raise(name, reason):
    with pytest.raises(hdsbench.UsageError, match=reason):
        REGISTRY.datasets.select(name)


def test_the_evaluator_is_imported_without_its_version_check():
    code = """
import sys
from hdsbench_datasets.open_graph_benchmark import _load_evaluator
assert "ogb" not in sys.modules
_load_evaluator("ogbg-molhiv")
assert sys.modules["ogb.version"].check_outdated is None and "outdated" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0
    assert result.stderr == ""
