"""The Open Graph Benchmark (Hu et al. 2020), with its splits and evaluators.

The raw files are read here, since ogb's own classes prompt and download over plain HTTP.
"""

import csv
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench import (
    Counts,
    Dataset,
    DatasetFamily,
    GraphData,
    NodeData,
    RemoteFile,
    Split,
    UsageError,
)
from hdsbench_datasets.encoding import encode_one_hot

_PACKAGES = {"ogbg": "graphproppred", "ogbn": "nodeproppred"}
_METRICS = {"rocauc": "roc-auc", "ap": "average-precision", "acc": "accuracy"}
_MOLECULES = (
    "bace",
    "bbbp",
    "chembl",
    "clintox",
    "hiv",
    "muv",
    "pcba",
    "sider",
    "tox21",
    "toxcast",
)
_DESCRIPTIONS = {
    **{f"ogbg-mol{name}": f"Molecules of {name.upper()}, split by scaffold" for name in _MOLECULES},
    "ogbn-arxiv": "Citations among computer science papers, split by year",
    "ogbn-products": "Products bought together, split by sales rank",
    "ogbn-proteins": "Associations between proteins, split by species",
}
# From a mirror's unpacked files, which give no checksum for the official archive.
_COUNTS = {"ogbg-molbbbp": Counts(nodes=49_068, edges=52_921, features=81, classes=2)}
_UNSUPPORTED_REASONS = {
    **dict.fromkeys(
        ["ogbg-molesol", "ogbg-molfreesolv", "ogbg-mollipo"], "it is a regression task"
    ),
    "ogbg-ppa": "its graphs have edge features only",
    "ogbg-code2": "it predicts sequences of tokens",
    "ogbn-mag": "its graph is heterogeneous",
    "ogbn-papers100m": "111 million nodes are too many for full-batch training",
}


def create_dataset(prefix: str, suffix: str) -> Dataset:
    name = f"{prefix}-{suffix.lower()}"
    if name not in _DESCRIPTIONS:
        default_reason = "it is link prediction" if prefix == "ogbl" else "OGB has no such dataset"
        reason = _UNSUPPORTED_REASONS.get(name, default_reason)
        raise UsageError(f"{name} is not supported: {reason}. Valid: {', '.join(_DESCRIPTIONS)}.")
    metadata = _read_metadata(name)
    archive = RemoteFile(
        metadata["url"].replace("http://", "https://"),
        f"OGB/{metadata['download_name']}.zip",
        unpacked=f"OGB/{name.replace('-', '_')}",
    )
    credit = "OGB (Hu et al. 2020)"
    if prefix == "ogbg" and "chembl" not in name:
        credit = f"MoleculeNet (Wu et al. 2018); {credit}"
    return Dataset(
        name,
        partial(_read_molecules if prefix == "ogbg" else _read_nodes, metadata["split"]),
        files=[archive],
        counts=_COUNTS.get(name),
        metric=_METRICS[metadata["eval metric"]],
        evaluator=partial(_evaluate_predictions, name),
        description=_DESCRIPTIONS[name],
        credit=credit,
    )


def _read_metadata(name: str) -> dict[str, str]:
    """Return the dataset's column of ogb's master.csv, without importing ogb."""
    table = distribution("ogb").locate_file(f"ogb/{_PACKAGES[name[:4]]}/master.csv")
    return {row[""]: row[name] for row in csv.DictReader(table.read_text().splitlines())}


class _TableReader:
    """The compressed tables of a dataset, in a directory or in its archive's only directory."""

    def __init__(self, path: Path) -> None:
        self._root: Any = path
        if not path.is_dir():
            self._root = next(
                child for child in zipfile.Path(path).iterdir() if (child / "raw").exists()
            )

    def has_table(self, name: str) -> bool:
        return (self._root / f"{name}.csv.gz").exists()

    def read_table(self, name: str, dtype: type = np.int64) -> NDArray[Any]:
        with (self._root / f"{name}.csv.gz").open("rb") as file:
            # With one task, a missing label is a blank line.
            options: Any = {"header": None, "compression": "gzip", "skip_blank_lines": False}
            return pd.read_csv(file, dtype=dtype, **options).to_numpy()

    def read_labels(self, name: str) -> NDArray[np.int16]:
        return np.nan_to_num(self.read_table(name, np.float32), nan=-1).astype(np.int16)

    def read_splits(self, split_name: str) -> list[Split]:
        parts = ("train", "valid", "test")
        return [Split(*(self.read_table(f"split/{split_name}/{part}")[:, 0] for part in parts))]


def _read_molecules(split_name: str, path: Path) -> GraphData:
    tables = _TableReader(path)
    node_counts, edge_counts = (
        tables.read_table(f"raw/num-{item}-list")[:, 0] for item in ("node", "edge")
    )
    node_offsets = np.repeat(node_counts.cumsum() - node_counts, edge_counts)
    return GraphData(
        encode_one_hot(tables.read_table("raw/node-feat")),
        tables.read_table("raw/edge").T + node_offsets,
        np.repeat(np.arange(len(node_counts)), node_counts),
        tables.read_labels("raw/graph-label"),
        edge_attr=encode_one_hot(tables.read_table("raw/edge-feat")),
        splits=tables.read_splits(split_name),
    )


def _read_nodes(split_name: str, path: Path) -> NodeData:
    tables = _TableReader(path)
    edges, y = tables.read_table("raw/edge").T, tables.read_labels("raw/node-label")
    edge_attr = None
    if tables.has_table("raw/node-feat"):
        x = tables.read_table("raw/node-feat", np.float32)
    else:  # As in OGB's baselines, a protein gets the mean of its edges' features.
        edge_attr = tables.read_table("raw/edge-feat", np.float32)
        sums = [np.bincount(edges.ravel(), np.tile(column, 2), len(y)) for column in edge_attr.T]
        x = np.transpose(sums) / np.bincount(edges.ravel(), minlength=len(y)).clip(1)[:, None]
    return NodeData(x, edges, y, edge_attr=edge_attr, splits=tables.read_splits(split_name))


def _evaluate_predictions(
    name: str, labels: NDArray[Any], probabilities: NDArray[np.float64]
) -> float:
    evaluator = _load_evaluator(name)
    if evaluator.eval_metric == "acc":
        probabilities = probabilities.argmax(1, keepdims=True).astype(float)
    elif labels.ndim == 1:
        probabilities = probabilities[:, 1:]
    y_true = np.where(labels < 0, np.nan, labels).reshape(probabilities.shape)
    return 100 * evaluator.eval({"y_true": y_true, "y_pred": probabilities})[evaluator.eval_metric]


@cache
def _load_evaluator(name: str) -> Any:
    # ogb imports PyG, whose use of TorchScript triggers a torch warning.
    with _disable_version_check(), catch_warnings(action="ignore", category=FutureWarning):
        return import_module(f"ogb.{_PACKAGES[name[:4]]}").Evaluator(name)


@contextmanager
def _disable_version_check() -> Iterator[None]:
    """Block `outdated`, which ogb uses on import to query the network for its latest version."""
    modules: dict[str, Any] = sys.modules
    original_module, modules["outdated"] = modules.get("outdated"), None
    try:
        yield
    finally:
        del modules["outdated"]
        if original_module:
            modules["outdated"] = original_module


def _format_supported_names(prefix: str) -> str:
    return ", ".join(name for name in _DESCRIPTIONS if name.startswith(prefix))


DATASETS = [
    DatasetFamily(prefix, partial(create_dataset, prefix), separator="-", description=description)
    for prefix, description in [
        ("ogbg", f"OGB's molecules: {_format_supported_names('ogbg')}"),
        ("ogbn", f"OGB's homogeneous graphs: {_format_supported_names('ogbn')}"),
        ("ogbl", "Not supported: OGB's link prediction"),
    ]
]
