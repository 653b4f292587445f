"""The text format of the TU collection (Morris et al. 2020), in a directory or a zip archive.

The features are the one-hot node labels. For user data, the node attributes are appended. For the
collection's datasets, attributes are used only if there are no labels, as in the papers. Edge
features follow the same rule.
"""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench import DataError, GraphData
from hdsbench_datasets.encoding import encode_one_hot

File = Path | zipfile.Path


def is_tu_dataset(path: Path) -> bool:
    """Whether `path` is a zip archive, or a directory with files in this format."""
    if not path.is_dir():
        return path.suffix.lower() == ".zip"
    # One file such as "nodes_a.txt" could also be a table.
    suffixes = ("_graph_indicator.txt", "_graph_labels.txt", "_graph_attributes.txt")
    names = (
        file.name.lower()
        for directory in _list_search_directories(path)
        for file in directory.iterdir()
    )
    return (path / f"{path.name}.zip").is_file() or any(name.endswith(suffixes) for name in names)


def read_dataset(path: Path, include_attributes: bool = False) -> GraphData:
    notes: list[str] = []
    if (archive := path / f"{path.name}.zip").is_file():
        path = archive
    with ExitStack() as stack:
        root = path if path.is_dir() else zipfile.Path(stack.enter_context(zipfile.ZipFile(path)))
        files = _find_files(root)
        y, class_names = _read_labels(files)
        if not len(y):
            raise DataError(f"{files['graph_labels'].name} is empty.")
        batch = _read_numbers(files["graph_indicator"], column_count=1, max_index=len(y))[:, 0] - 1
        if not len(batch):
            raise DataError(f"{files['graph_indicator'].name} is empty.")
        if len(empty_graphs := np.flatnonzero(np.bincount(batch, minlength=len(y)) == 0)):
            name = files["graph_indicator"].name
            raise DataError(f"{name} has no node in graph {empty_graphs[0] + 1}.")
        edges = _read_numbers(files["a"], column_count=2, max_index=len(batch)).T
        edges -= 1
        _check_rows(files["a"], batch[edges[0]] != batch[edges[1]], "an edge between two graphs")
        x = _read_features(files, "node", len(batch), include_attributes, notes)
        edge_attr = _read_features(files, "edge", edges.shape[1], include_attributes, notes)
    ids = [str(number) for number in range(1, len(y) + 1)]
    return GraphData(
        x, edges, batch, y, edge_attr=edge_attr, ids=ids, class_names=class_names, notes=notes
    )


def _find_files(root: File) -> dict[str, File]:
    """Return the files of the only dataset in or below `root`, keyed by PART in NAME_PART.txt."""
    for directory in _list_search_directories(root):
        files = {
            file.name.lower(): file for file in directory.iterdir() if not file.name.startswith(".")
        }
        prefixes = [name.removesuffix("a.txt") for name in files if name.endswith("_a.txt")]
        if not prefixes:
            continue
        if len(prefixes) > 1:
            raise DataError(f"It contains several datasets: {', '.join(sorted(prefixes))}.")
        (prefix,) = prefixes
        files_by_part = {
            name.removeprefix(prefix).removesuffix(".txt"): file
            for name, file in files.items()
            if name.startswith(prefix) and name.endswith(".txt")
        }
        if "graph_attributes" in files_by_part and "graph_labels" not in files_by_part:
            raise DataError("It is a regression dataset, and only classification is supported.")
        if missing := sorted({"graph_indicator", "graph_labels"} - files_by_part.keys()):
            original_prefix = files_by_part["a"].name[: -len("a.txt")]
            raise DataError(f"{original_prefix}{missing[0]}.txt is missing.")
        return files_by_part
    raise DataError(
        "The TU format needs NAME_A.txt, NAME_graph_indicator.txt and NAME_graph_labels.txt."
    )


def _list_search_directories(root: File) -> Iterator[File]:
    """Yield `root`, then descend into `raw`, as in PyG, or into the only subdirectory."""
    yield root
    subdirectories = [
        child
        for child in root.iterdir()
        if child.is_dir() and not child.name.startswith((".", "__"))
    ]
    raw_directories = [child for child in subdirectories if child.name.lower() == "raw"]
    candidates = raw_directories or subdirectories
    if len(candidates) == 1:
        yield from _list_search_directories(candidates[0])


def _read_labels(files: dict[str, File]) -> tuple[NDArray[np.int64], list[str]]:
    labels = _read_numbers(files["graph_labels"], column_count=1)[:, 0]
    names, y = np.unique(labels, return_inverse=True)
    return y, list(map(str, names))


def _read_features(
    files: dict[str, File], item: str, row_count: int, include_attributes: bool, notes: list[str]
) -> NDArray[Any] | None:
    labels, attributes = files.get(f"{item}_labels"), files.get(f"{item}_attributes")
    if labels and attributes and not include_attributes:
        notes.append(f"not read: {attributes.name}")
        attributes = None
    if not row_count:
        return None
    parts = []
    for file in filter(None, (labels, attributes)):
        table = _read_numbers(file, require_integers=file is labels)
        if len(table) != row_count:
            raise DataError(f"{file.name} has {len(table):,} rows for {row_count:,} {item}s.")
        parts.append(encode_one_hot(table) if file is labels else table)
    return np.hstack(parts) if len(parts) > 1 else next(iter(parts), None)


def _read_numbers(
    file: File,
    column_count: int | None = None,
    max_index: int | None = None,
    require_integers: bool = True,
) -> NDArray[Any]:
    """Read a table of finite numbers. With `max_index`, they must be from 1 to `max_index`."""
    with file.open("r", encoding="utf-8-sig", errors="replace") as text:
        first_line = next((line for line in text if line.strip()), "")
    if not first_line:
        return np.empty((0, column_count or 1), np.int64)
    separator = next((mark for mark in ";\t," if mark in first_line), r"\s+")
    try:
        with file.open("rb") as stream:
            decimal = "," if separator == ";" else "."
            frame = pd.read_csv(
                stream,
                sep=separator,
                decimal=decimal,
                header=None,
                keep_default_na=False,
                na_values=[""],
            )
        # A spreadsheet saves an empty row as separators alone.
        table = frame.dropna(how="all").to_numpy()
        table = table if table.dtype.kind in "if" else table.astype(np.float64)
    except (ValueError, OverflowError) as error:
        raise DataError(f"{file.name} must contain only rows of numbers: {error}") from None
    if column_count not in (None, table.shape[1]):
        raise DataError(f"{file.name} has {table.shape[1]} numbers in a row, not {column_count}.")
    if table.dtype.kind == "f":
        _check_rows(file, ~np.isfinite(table), "a missing or non-finite number")
        if require_integers:
            _check_rows(file, table % 1 != 0, "a number that is not an integer")
            _check_rows(file, abs(table) > 2**53, "an integer above 2^53")
            table = table.astype(np.int64)
    if max_index is not None:
        _check_rows(file, (table < 1) | (table > max_index), f"a number outside 1 to {max_index:,}")
    return np.require(table, requirements="W")


def _check_rows(file: File, is_invalid: NDArray[np.bool_], problem: str) -> None:
    if is_invalid.any():
        raise DataError(f"Row {np.argwhere(is_invalid)[0, 0] + 1:,} of {file.name} has {problem}.")
