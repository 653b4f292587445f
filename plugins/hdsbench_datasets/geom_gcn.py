"""WebKB and Actor, with the ten splits of Geom-GCN (Pei et al. 2020).

The split files are named 60/20/20, but contain 48/32/20.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hdsbench import Dataset, NodeData, RemoteFile, Split
from hdsbench_datasets.github import create_github_file
from hdsbench_datasets.published import get_published_results

_CORRECTED = ("bingzhewei/geom-gcn", "1124af17444d7fd09686504ec46caa3f39f4f632")
_BEFORE_JULY_2022 = ("graphdml-uiuc-jlu/geom-gcn", "f1fc0d14b3b019c562737240d06ec83b07d16a8f")

Features = NDArray[np.float32]


def _parse_dense_features(rows: list[str]) -> Features:
    return np.loadtxt(rows, delimiter=",", dtype=np.float32, ndmin=2)


def _parse_keyword_features(rows: list[str]) -> Features:
    keywords = [[int(index) for index in row.split(",")] for row in rows]
    x = np.zeros((len(rows), max(map(max, keywords)) + 1), np.float32)
    for node, indices in enumerate(keywords):
        x[node, indices] = 1
    return x


def read_graph_files(
    parse_features: Callable[[list[str]], Features],
    node_path: Path,
    edge_path: Path,
    *split_paths: Path,
) -> NodeData:
    rows = [line.split("\t") for line in node_path.read_text("utf-8-sig").splitlines()[1:] if line]
    rows.sort(key=lambda row: int(row[0]))
    if [int(row[0]) for row in rows] != list(range(len(rows))):
        raise ValueError(f"the node ids in {node_path.name} are not 0 to {len(rows) - 1}")
    return NodeData(
        parse_features([row[1] for row in rows]),
        np.loadtxt(edge_path, dtype=np.int64, skiprows=1, ndmin=2).T,
        [int(row[2]) for row in rows],
        splits=[_read_split(path) for path in split_paths],
    )


def _read_split(path: Path) -> Split:
    with np.load(path) as masks:
        return Split(*(masks[f"{part}_mask"] > 0 for part in ("train", "val", "test")))


def _list_files(
    name: str, directory: str, origin: tuple[str, str] = _CORRECTED
) -> list[RemoteFile]:
    sources = [f"new_data/{name}/out1_{part}.txt" for part in ("node_feature_label", "graph_edges")]
    sources += [f"splits/{name}_split_0.6_0.2_{index}.npz" for index in range(10)]
    return [create_github_file(*origin, source, directory) for source in sources]


_WEBKB_CREDIT = "CMU WebKB (Craven et al. 1998); Pei et al. 2020"

DATASETS = [
    *(
        Dataset(
            name,
            partial(read_graph_files, _parse_dense_features),
            files=_list_files(name, f"WebKB/{name}"),
            groups=["webkb"] if name == "wisconsin" else ["webkb", "paper"],
            description=f"Web pages of a computer science department: {name.title()}",
            credit=_WEBKB_CREDIT,
            published=get_published_results(name),
        )
        for name in ("cornell", "texas", "wisconsin")
    ),
    Dataset(
        "cornell-2021",
        partial(read_graph_files, _parse_dense_features),
        files=_list_files("cornell", "extra/WebKB-before-2022/cornell", _BEFORE_JULY_2022),
        description="Cornell before its correction in July 2022, with Texas's features and labels",
        published=get_published_results("cornell-2021"),
        unranked="it repeats Texas's features and labels",
        credit=_WEBKB_CREDIT,
    ),
    Dataset(
        "actor",
        partial(read_graph_files, _parse_keyword_features),
        files=_list_files("film", "Actor"),
        groups=["heterophilous"],
        description="Actors who appear on the same Wikipedia page",
        credit="Tang et al. 2009; Pei et al. 2020",
    ),
]
