"""Reads a graph from SciPy or NumPy matrices, or from the variables of a .mat file."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

from hdsbench.data.datasets import NodeData
from hdsbench.data.user import labels as user_labels
from hdsbench.data.user.cell_parsing import CellError
from hdsbench.data.user.column_names import LABEL_NAMES, find_names, format_truncated_list
from hdsbench.data.user.schema import AmbiguityError, Schema
from hdsbench.data.user.table import (
    check_element_count,
    check_file_size,
    raise_unknown_column_error,
)
from hdsbench.errors import DataError, format_exception_summary

_ADJACENCY_NAMES = ("network", "a", "adj", "adjacency", "w", "homo")
_FEATURE_NAMES = ("attributes", "features", "x", "fea", "feat")
_LABEL_NAMES = (*LABEL_NAMES, "group", "gnd")


def convert_matrices(
    adjacency: Any, features: Any, labels: Any, schema: Schema, notes: list[str]
) -> NodeData:
    """`adjacency` is square, and `labels` and any `features` have a row for each node."""
    try:
        entries = sparse.coo_array(adjacency, dtype=np.float64, copy=True)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"The adjacency is not a numeric matrix. {format_exception_summary(error)}"
        ) from None
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise DataError(f"The adjacency must be square, not of shape {entries.shape}.")
    entries.eliminate_zeros()
    node_count = entries.shape[0]
    y, class_names = _read_labels(_to_dense(labels, node_count, "labels"), schema, notes)
    x = None if features is None else _to_dense(features, node_count, "features")
    if x is not None and x.dtype.kind not in "biuf":
        raise DataError(f"The features must be real numbers, not {x.dtype}.")
    weights = None if (entries.data == 1).all() else entries.data
    return NodeData(
        x, np.stack(entries.coords), y, edge_weight=weights, class_names=class_names, notes=notes
    )


def _to_dense(matrix: Any, node_count: int, role: str) -> np.ndarray:
    if sparse.issparse(matrix):
        check_element_count(matrix.shape[0], matrix.shape[-1])
        matrix = matrix.astype(np.float32).toarray()
    array = np.asarray(matrix)
    array = array.reshape(-1, 1) if array.ndim < 2 else array
    array = array.T if array.ndim == 2 and len(array) != node_count else array
    if array.ndim != 2 or len(array) != node_count:
        raise DataError(
            f"The {role} have shape {np.shape(matrix)}, but there are {node_count:,} nodes."
        )
    return array


def _read_labels(
    labels: np.ndarray, schema: Schema, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    if labels.shape[1] != 1:
        if labels.dtype.kind not in "biuf" or not labels.size or not np.isin(labels, (0, 1)).all():
            raise DataError(f"Labels with {labels.shape[1]:,} columns must contain only 0 and 1.")
        if labels.sum(1).max() > 1:
            return labels.astype(np.int8), []
        labels = np.where(labels.any(1), labels.argmax(1), np.nan)[:, None]
    try:
        classes = user_labels.encode_labels(pd.Series(labels[:, 0], name="A label"), schema)
    except CellError as error:
        raise DataError(f"{error}.") from None
    user_labels.validate_classes(classes, "The label", schema)
    notes += classes.notes
    return classes.y, classes.names


def read_mat_file(path: Path, schema: Schema, notes: list[str]) -> NodeData:
    """The schema's `weight`, `label` and `numeric` name the adjacency, labels and features."""
    check_file_size(path)
    try:
        contents = io.loadmat(path, spmatrix=False)
    except NotImplementedError:
        raise DataError(f"{path.name} is in MATLAB's HDF5 format. Save it with -v7.") from None
    except Exception as error:  # SciPy's parser raises arbitrary exceptions for a corrupt file.
        raise DataError(
            f"{path.name} could not be read. {format_exception_summary(error)}"
        ) from None
    variables = {
        name.lower(): value for name, value in contents.items() if not name.startswith("__")
    }
    shapes = {
        name: value.shape
        for name, value in variables.items()
        if name not in schema.ignore and value.ndim == 2 and value.dtype.kind in "biuf"
    }
    square_names = [name for name, (rows, columns) in shapes.items() if rows == columns > 1]
    adjacency = _select_variable(
        schema.weight, "weight", "adjacency", square_names, _ADJACENCY_NAMES
    )
    if adjacency is None:
        raise DataError(f"{path.name} has no square matrix among {list(variables)}.")
    node_variables = [
        name
        for name, shape in shapes.items()
        if shapes[adjacency][0] in shape and name != adjacency
    ]
    unspecified = [name for name in node_variables if name not in schema.numeric]
    vectors = [name for name in unspecified if 1 in shapes[name]]
    inferred_candidates = find_names(_LABEL_NAMES, unspecified) or vectors
    label_candidates = node_variables if schema.label else inferred_candidates
    label = _select_variable(schema.label, "label", "labels", label_candidates, _LABEL_NAMES)
    if label is None:
        raise DataError(
            f"{path.name} has no numeric labels among {format_truncated_list([*variables])}."
        )
    non_features = {label, *vectors, *(name for name in unspecified if name in square_names)}
    feature_candidates = [name for name in node_variables if name not in non_features]
    features = _select_variable(
        next(iter(schema.numeric), None), "numeric", "features", feature_candidates, _FEATURE_NAMES
    )
    if unread_names := [name for name in variables if name not in (adjacency, label, features)]:
        notes.append(f"not read: {format_truncated_list(unread_names)}")
    return convert_matrices(
        variables[adjacency], variables.get(features or ""), variables[label], schema, notes
    )


def _select_variable(
    specified_name: str | None,
    key: str,
    role: str,
    candidates: list[str],
    default_names: tuple[str, ...],
) -> str | None:
    if specified_name:
        if specified_name not in candidates:
            raise_unknown_column_error(specified_name, candidates, f"variable for the {role}")
        return specified_name
    choices = find_names(default_names, candidates) or candidates
    if len(choices) > 1 and choices[0] != default_names[0]:
        raise AmbiguityError(
            f"The {role} could be {format_truncated_list(choices)}.", **{key: choices[0]}
        )
    return next(iter(choices), None)
