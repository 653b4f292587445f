import os
import pickle
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from torch_geometric import datasets as pyg
from torch_geometric.utils import remove_self_loops, to_undirected

from hdsbench.data.statistics import compute_statistics
from hdsbench.errors import DataError
from hdsbench.registry.dataset_loading import load_dataset
from helpers.built_ins import REGISTRY
from helpers.commands import ROOT

DATASETS = REGISTRY.datasets


def load_pyg_heterophilous(root, name):
    """PyG's constructor accepts only five of the datasets in this format."""
    dataset = pyg.HeterophilousGraphDataset.__new__(pyg.HeterophilousGraphDataset)
    dataset.name = name
    super(pyg.HeterophilousGraphDataset, dataset).__init__(root)
    dataset.load(dataset.processed_paths[0])
    return dataset


PYG_READERS = {
    **dict.fromkeys(["cora", "citeseer", "pubmed"], pyg.Planetoid),
    **dict.fromkeys(["cornell", "texas", "wisconsin", "cornell-2021"], pyg.WebKB),
    **dict.fromkeys(["computers", "photo"], pyg.Amazon),
    **dict.fromkeys(
        ["minesweeper", "chameleon-filtered", "squirrel-filtered"], load_pyg_heterophilous
    ),
    "tolokers": pyg.HeterophilousGraphDataset,
    "dblp": pyg.CitationFull,
    "cs": pyg.Coauthor,
    "actor": lambda root, name: pyg.Actor(f"{root}/{name}"),
}


@pytest.mark.parametrize("name", PYG_READERS)
def test_real_data_agrees_with_pyg(name, real_data, tmp_path):
    dataset, data_directory = DATASETS.get(name), real_data(name)
    raw_directory = (data_directory / dataset.files[0].path).parent
    shutil.copytree(
        raw_directory, tmp_path / raw_directory.parent.name / "raw", copy_function=shutil.copyfile
    )
    expected = PYG_READERS[name](str(tmp_path), raw_directory.parent.name)[0]
    loaded = load_dataset(dataset, data_directory)
    data = loaded.data

    assert not loaded.altered
    assert dataset.counts in (None, data.counts)
    assert np.array_equal(data.x, expected.x)
    edges = to_undirected(remove_self_loops(expected.edge_index)[0], num_nodes=len(data.x))
    assert np.array_equal(data.edge_index, edges)
    is_labelled = data.y >= 0
    assert np.array_equal(data.y[is_labelled], expected.y[is_labelled])
    assert (~is_labelled).sum() == (15 if name == "citeseer" else 0)
    for part in ("train", "val", "test"):
        masks = expected[f"{part}_mask"].view(len(data.x), -1).T if "val_mask" in expected else []
        actual = [getattr(split, part).tolist() for split in data.splits]
        assert actual == [mask.nonzero().flatten().tolist() for mask in masks]


def test_cornell_2021_has_texas_features_and_a_distinct_fingerprint(real_data):
    names = ["cornell-2021", "cornell", "texas"]
    old, new, texas = (load_dataset(DATASETS.get(name), real_data(names)).data for name in names)
    assert np.array_equal(old.x, texas.x)
    assert len({old.fingerprint, new.fingerprint, texas.fingerprint}) == 3
    assert texas.edge_row_count == 325
    assert texas.counts.edges == 279
    assert texas.self_loop_count == 16


def test_modified_tolokers_file_is_marked_as_altered(real_data, tmp_path):
    dataset = DATASETS.get("tolokers")
    (path := tmp_path / dataset.files[0].path).parent.mkdir(parents=True)
    with np.load(real_data("tolokers") / dataset.files[0].path) as arrays:
        np.savez(path, **{**arrays, "node_labels": 1 - arrays["node_labels"]})
    assert load_dataset(dataset, tmp_path).altered == [path]


def test_groups_have_the_expected_members():
    def get_member_names(group):
        return {dataset.name for dataset in DATASETS.select(group)}

    assert get_member_names("webkb") == {"cornell", "texas", "wisconsin"}
    assert get_member_names("planetoid") == {"cora", "citeseer", "pubmed"}
    others = {"dblp", "computers", "photo", "cs", "cornell", "texas"}
    assert get_member_names("paper") == get_member_names("planetoid") | others
    assert [len(get_member_names(group)) for group in ("heterophilous", "social", "bio")] == [
        8,
        6,
        7,
    ]
    assert not any(dataset.files for dataset in DATASETS.select("demo"))


# The TU collection has no versioned URLs, so only the CRCs in its archives verify them.
TU_DATASETS = DATASETS.select("social,bio")


@pytest.mark.parametrize("dataset", TU_DATASETS, ids=lambda dataset: dataset.name)
def test_tu_archive_with_a_changed_label_fails_its_crc(dataset, tmp_path):
    (file,) = dataset.files
    assert file.url.startswith("https://")
    (path := tmp_path / file.path).parent.mkdir(parents=True)
    members = {"A": "1, 2\n3, 4\n", "graph_indicator": "1\n1\n2\n2\n", "graph_labels": "77\n88\n"}
    with zipfile.ZipFile(path, "w") as archive:
        for suffix, text in members.items():
            archive.writestr(f"{path.stem}/{path.stem}_{suffix}.txt", text)
    assert dataset.load(path).class_names == ["77", "88"]

    path.write_bytes(path.read_bytes().replace(b"77\n88\n", b"88\n77\n"))
    with pytest.raises(DataError, match="CRC"):
        load_dataset(dataset, tmp_path)


@pytest.mark.parametrize(
    "dataset",
    [dataset for dataset in DATASETS.items if dataset.files and dataset not in TU_DATASETS],
    ids=lambda dataset: dataset.name,
)
def test_every_other_download_is_pinned_to_a_commit_and_checked(dataset):
    assert all(re.match(r"https://.*/[0-9a-f]{40}/", file.url) for file in dataset.files)
    assert dataset.counts or all(file.sha256 for file in dataset.files)


def test_a_planetoid_pickle_cannot_run_code(tmp_path):
    class MaliciousPickle:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    cora = DATASETS.get("cora")
    for file in cora.files:
        (tmp_path / file.path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file.path).write_bytes(pickle.dumps(MaliciousPickle()))
    with pytest.raises(DataError, match="mkdir"):
        load_dataset(cora, tmp_path)
    assert not (tmp_path / "ran").exists()


def test_demo_datasets_have_the_expected_statistics():
    statistics = {
        dataset.name: compute_statistics(load_dataset(dataset, None).data)
        for dataset in DATASETS.select("demo,digits")
    }
    assert statistics["karate"]["edges"] == 78
    assert statistics["karate"]["class_sizes"] == [17, 17]
    assert statistics["digits"]["nodes"] == 1797
    assert statistics["digits"]["isolated_nodes"] == 0
    assert statistics["digits"]["homophily"] > 0.95
    assert statistics["synthetic-homophilous"]["homophily"] == pytest.approx(0.8, abs=0.08)
    assert statistics["synthetic-heterophilous"]["homophily"] == pytest.approx(0.1, abs=0.08)


def test_published_results_match_registered_datasets_and_models():
    table = pd.read_csv(ROOT / "plugins/hdsbench_datasets/published.csv")
    for name, rows in table.groupby("dataset"):
        results = REGISTRY.datasets.get(name).published
        assert [result.mean for result in results] == rows["mean"].tolist()
    assert set(table.model) <= {model.name for model in REGISTRY.models.items}
