"""A user's .npz archive, in the layout of the Amazon files or in that of Minesweeper."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdsbench import DataError, NodeData
from hdsbench_datasets.archives import Archive, read_splits
from hdsbench_datasets.encoding import check_element_count
from hdsbench_datasets.local_files.label_encoding import encode_labels

MAX_UNPACKED_BYTES = 32 * 10**9


def read_npz(path: Path, label_name: str | None = None) -> NodeData:
    with zipfile.ZipFile(path) as zip_file:
        size = sum(member.file_size for member in zip_file.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise DataError(f"It unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}.")
    notes: list[str] = []
    with Archive(path) as archive:
        if "adj_data" not in archive and "edges" not in archive:
            raise DataError(
                "It needs edges and node_labels, or adj_data, adj_indices, adj_indptr, adj_shape "
                f"and labels. It has {', '.join(archive.names) or 'nothing'}."
            )
        default_label_name = "labels" if "labels" in archive else "node_labels"
        y, class_names = _parse_labels(archive[(label_name or default_label_name).lower()])
        edges, weights = _read_edges(archive, len(y))
        x, splits = _read_features(archive), read_splits(archive, y, notes)
        ids = _read_ids(archive, len(y))
        unread_names = ", ".join(archive.unread_names)
    return NodeData(
        x,
        edges,
        y,
        edge_weight=weights,
        splits=splits,
        ids=ids,
        class_names=class_names,
        notes=[*notes, f"not read: {unread_names}"] if unread_names else notes,
    )


def _read_edges(archive: Archive, node_count: int) -> tuple[NDArray[Any], NDArray[Any] | None]:
    if "adj_data" in archive:
        entries = archive.read_csr_matrix("adj").tocoo()
        if entries.shape != (node_count, node_count):
            raise DataError(f"It has {node_count:,} labels, but adj_shape is {entries.shape}.")
        entries.eliminate_zeros()
        return np.stack(entries.coords), None if (entries.data == 1).all() else entries.data
    edges = archive["edges"]
    return edges.T if edges.shape[1:] == (2,) else edges, archive.get("edge_weights")


def _read_features(archive: Archive) -> NDArray[Any] | None:
    if "attr_data" not in archive:
        return archive.get("attr_matrix" if "attr_matrix" in archive else "node_features")
    matrix = archive.read_csr_matrix("attr")
    check_element_count(*matrix.shape)
    return matrix.astype(np.float32).toarray()


def _parse_labels(labels: NDArray[Any]) -> tuple[NDArray[np.int64], list[str]]:
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise DataError(f"The labels must be one for each node, not of shape {labels.shape}.")
    if labels.dtype.kind in "SU":
        return encode_labels(labels := labels.astype(str), labels != "")
    if labels.dtype.kind not in "biuf":
        raise DataError(f"The labels must be integers or text, not {labels.dtype}.")
    is_labelled = ~np.isnan(labels)
    if (labels[is_labelled] % 1).any():
        raise DataError("The labels must be integers or text: regression is not supported.")
    if set(np.unique(labels[is_labelled])) != {-1, 1}:  # In that case, -1 is one of two classes.
        is_labelled &= labels != -1
    return encode_labels(np.nan_to_num(labels).astype(np.int64), is_labelled)


def _read_ids(archive: Archive, node_count: int) -> list[str] | None:
    with suppress(DataError):  # They are optional, and often pickled.
        if len(set(names := archive["node_names"].astype(str).ravel().tolist())) == node_count:
            return names
    return None
