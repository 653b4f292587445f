import shutil
import zipfile

import numpy as np
import pytest
from torch_geometric.data import Batch
from torch_geometric.datasets import TUDataset

from hdsbench import DataError, UsageError
from hdsbench.data.statistics import compute_statistics
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench_datasets import encoding, tu_format
from helpers.built_ins import REGISTRY

DATASETS = REGISTRY.datasets
# A triangle with duplicate edges and a self-loop, a single node, and two nodes without edges.
TOY = {
    "A": "1, 2\n2, 1\n2, 3\n1, 3\n1, 3\n3, 3\n",
    "graph_indicator": "1\n1\n1\n2\n3\n3\n",
    "graph_labels": "1\n-1\n1\n",
}
LABELS, ATTRIBUTES = "5\n7\n5\n5\n7\n7\n", "0.5, 1\n" * 5 + "2.5, -1\n"


def write_tu_files(directory, name="TOY", transform=lambda text: text, **files):
    directory.mkdir(parents=True, exist_ok=True)
    for part, text in (TOY | files).items():
        if text is not None:
            (directory / f"{name}_{part}.txt").write_text(transform(text), "utf-8", newline="")
    return directory


def load_data(name, data_dir=None):
    return load_dataset(DATASETS.get(str(name)), data_dir).data


@pytest.mark.parametrize("name", ["MUTAG", "PTC_MR", "ENZYMES", "IMDB-BINARY", "NCI109"])
def test_real_data_agrees_with_pyg(name, real_data, tmp_path):
    directory = real_data(name)
    shutil.copytree(directory / "TUDataset" / name / "raw", tmp_path / name / "raw")
    (tmp_path / name / "raw").chmod(0o700)
    expected, data = (
        Batch.from_data_list(list(TUDataset(str(tmp_path), name))),
        load_data(name, directory),
    )
    assert data.has_features == ("x" in expected)
    for field in set(expected.keys()) - {"ptr", "num_nodes"}:
        assert np.array_equal(getattr(data, field), expected[field])


def test_real_archive_has_the_published_statistics(real_data):
    statistics = compute_statistics(load_data("dd", real_data("dd")))
    assert statistics["graphs"] == 1178
    assert statistics["features"] == 89
    assert statistics["class_sizes"] == [691, 487]
    assert 2 * statistics["edges"] / 1178 == pytest.approx(1431.3, abs=0.05)


def test_nci109_with_wrong_counts_raises(tmp_path):
    write_tu_files(tmp_path / "TUDataset/NCI109/raw", "NCI109")
    with pytest.raises(DataError, match=r"expected Counts.*found Counts\(nodes=6,"):
        load_data("nci109", tmp_path)


def test_no_graph_or_node_is_dropped(tmp_path):
    data = load_data(write_tu_files(tmp_path))
    assert data.batch.tolist() == [0, 0, 0, 1, 2, 2]
    assert data.y.tolist() == [1, 0, 1]
    assert data.class_names == ["-1", "1"]
    expected = {"graphs": 3, "nodes": 6, "edges": 3, "repeats": 2, "loops": 1, "edgeless_graphs": 2}
    assert compute_statistics(data).items() >= expected.items()
    assert load_data(write_tu_files(tmp_path, A="")).counts.edges == 0


def test_features_use_labels_and_attributes_or_fall_back_to_degree(tmp_path):
    with_both = load_data(
        write_tu_files(tmp_path / "1", node_labels=LABELS, node_attributes=ATTRIBUTES)
    )
    assert with_both.x[:2].tolist() == [[1, 0, 0, 0.5, 1], [0, 0, 1, 0.5, 1]]
    without_attributes = tu_format.read_dataset(tmp_path / "1")
    assert without_attributes.x[:2].tolist() == [[1, 0, 0], [0, 0, 1]]
    assert without_attributes.notes == ["not read: TOY_node_attributes.txt"]
    assert load_data(write_tu_files(tmp_path / "2", node_attributes=ATTRIBUTES)).x[-1].tolist() == [
        2.5,
        -1,
    ]
    featureless = load_data(write_tu_files(tmp_path / "3"))
    assert featureless.counts.features == 0
    assert featureless.x.argmax(1).tolist() == [2, 2, 2, 0, 0, 0]


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace(", ", ";").replace(".", ","),
        lambda text: text.replace(", ", "\t"),
        lambda text: text.replace(", ", "  "),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\n\n"),
        lambda text: text + ",\n" * ("," in text),
        str.strip,
    ],
    ids=[
        "semicolons",
        "tabs",
        "spaces",
        "windows",
        "blank lines",
        "empty cells",
        "no last newline",
    ],
)
def test_format_variants_have_the_same_fingerprint(transform, tmp_path):
    expected = load_data(write_tu_files(tmp_path / "clean", node_attributes=ATTRIBUTES))
    actual = load_data(
        write_tu_files(tmp_path / "saved", "toy", transform, node_attributes=ATTRIBUTES)
    )
    assert actual.fingerprint == expected.fingerprint


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"A": "from, to\n1, 2\n"}, "TOY_A.txt must contain only rows of numbers.*from"),
        ({"A": "My edges\n1, 2\n"}, "TOY_A.txt must contain only rows of numbers"),
        ({"A": "1, 2\n0, 1\n"}, "Row 2 of TOY_A.txt has a number outside 1 to 6"),
        ({"A": "1, 2\n2\n"}, "Row 2 of TOY_A.txt has a missing"),
        ({"A": "1, 2, 3\n"}, "TOY_A.txt has 3 numbers in a row, not 2"),
        ({"A": "1, 2\n3, 4\n"}, "Row 2 of TOY_A.txt has an edge between two graphs"),
        ({"graph_labels": "1\n0.5\n1\n"}, "Row 2 of TOY_graph_labels.txt has a number that is not"),
        (
            {"graph_labels": "1\n0\n"},
            "Row 5 of TOY_graph_indicator.txt has a number outside 1 to 2",
        ),
        ({"graph_labels": "1\n0\n1\n0\n"}, "has no node in graph 4"),
        ({"graph_labels": None}, "TOY_graph_labels.txt is missing"),
        ({"graph_labels": None, "graph_attributes": "1\n2\n3\n"}, "regression"),
        ({"node_labels": "1\n2\n"}, "TOY_node_labels.txt has 2 rows for 6 nodes"),
        ({"node_attributes": "1\n" * 5 + "inf\n"}, "Row 6 of TOY_node_attributes.txt"),
        ({"node_attributes": "1\nnan\n" + "1\n" * 4}, "Row 2 of TOY_node_attributes.txt"),
        ({"A": None}, "The TU format needs NAME_A.txt"),
    ],
)
def test_invalid_file_raises_usage_error(files, message, tmp_path):
    with pytest.raises(UsageError, match=message) as error:
        load_data(write_tu_files(tmp_path, **files))
    assert isinstance(error.value, DataError)


def test_too_many_one_hot_columns_raise(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_ELEMENTS", 17)
    with pytest.raises(DataError, match="would have 3 columns"):
        load_data(write_tu_files(tmp_path, node_labels=LABELS))


def test_zipped_and_unzipped_datasets_load_case_insensitively(tmp_path):
    unzipped = write_tu_files(tmp_path / "unzipped/TUDataset/Toy_2/raw", "Toy_2")
    (zipped := tmp_path / "zipped/TUDataset/Toy_2").mkdir(parents=True)
    with zipfile.ZipFile(zipped / "Toy_2.zip", "w", zipfile.ZIP_LZMA) as archive:
        for file in unzipped.iterdir():
            archive.write(file, f"Toy_2/{file.name}")
            archive.writestr(f"__MACOSX/Toy_2/._{file.name}", "")
    load_arguments = [("tu:Toy_2", tmp_path / "unzipped"), ("TU:toy_2", tmp_path / "zipped")]
    load_arguments += [
        (path, None) for path in (unzipped, unzipped.parent, zipped / "Toy_2.zip", zipped)
    ]
    assert len({load_data(*arguments).fingerprint for arguments in load_arguments}) == 1
    assert DATASETS.get("tu:mutag") is DATASETS.get("mutag")
    with pytest.raises(UsageError, match="give the name of a TU dataset"):
        DATASETS.get("tu:../secrets")


def test_paths_resolve_to_dataset_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("a/toy", "b/toy", "mutag", "one, two"):
        write_tu_files(tmp_path / directory)
    selected = DATASETS.select(["a/toy,b/toy", tmp_path / "a/toy", "mutag", "./mutag", "one, two"])
    assert [(dataset.name, bool(dataset.files)) for dataset in selected] == [
        *[("toy", False)] * 2,
        *[("mutag", True), ("mutag", False), ("one two", False)],
    ]
    with pytest.raises(UsageError, match="no such file or directory"):
        DATASETS.select("c/toy")


@pytest.mark.parametrize("part", ["graph_labels", "graph_indicator"])
def test_empty_file_error_names_the_file(part, tmp_path):
    with pytest.raises(UsageError, match=f"TOY_{part}.txt is empty"):
        load_data(write_tu_files(tmp_path, **{part: ""}))
