"""Detects label leakage: a column that determines the label gives every model a perfect score."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench.data.splits import Indices
from hdsbench.data.user.column_names import format_truncated_list
from hdsbench.data.user.feature_columns import FeatureColumn
from hdsbench.data.user.schema import AmbiguityError, Schema

# The number of tolerated counterexamples, as a fraction of the nodes outside the largest class.
MAX_EXCEPTION_FRACTION = 0.01
MAX_CHANCE_PROBABILITY = 1e-6
MIN_INDICATED_NODES = 5


def check_no_column_determines_label(
    frame: pd.DataFrame, columns: list[FeatureColumn], y: Indices, schema: Schema
) -> None:
    """Raise AmbiguityError unless the schema lists such a column as numeric or categorical."""
    is_labelled = y >= 0
    labels, exempt_names = y[is_labelled], {*schema.numeric, *schema.categorical}
    indicated_classes: dict[str, int] = {}
    for column in columns:
        if column.name in exempt_names or column.feature_type == "vector":
            continue
        values = column.parse(frame[column.name])[is_labelled, 0]
        is_missing = values == "" if column.feature_type == "category" else np.isnan(values)
        if _determines_labels(values, labels, len(columns)):
            _raise_leak_error(f"The column {column.name} determines", [column])
        indicators = {
            f"Whether the column {column.name} is empty": is_missing,
            f"Whether the column {column.name} is 0": values == 0,
        }
        for subject, indicator in indicators.items():
            # Most indicators are constant, and a constant cannot separate two or more classes.
            is_constant = indicator.all() or not indicator.any()
            if not is_constant and _determines_labels(indicator, labels, len(columns)):
                _raise_leak_error(f"{subject} determines", [column])
        # Booleans may be parsed as categories.
        flagged_labels = labels[values == ("true" if column.feature_type == "category" else 1)]
        if len(flagged_labels) < MIN_INDICATED_NODES:
            continue
        if np.array_equal(flagged_labels, labels[labels == flagged_labels[0]]):
            indicated_classes[column.name] = flagged_labels[0]
    # The label in one-hot form, which may omit one class.
    if len(set(indicated_classes.values())) >= max(len(np.unique(labels)) - 1, 2):
        _raise_leak_error(
            f"The columns {format_truncated_list(list(indicated_classes))} determine",
            [column for column in columns if column.name in indicated_classes],
        )


def _raise_leak_error(subject_and_verb: str, columns: list[FeatureColumn]) -> NoReturn:
    key = "categorical" if columns[0].feature_type == "category" else "numeric"
    raise AmbiguityError(
        f"{subject_and_verb} the label, so every score would be near 100. If it is known "
        f"before the label is, keep it by listing it under {key} instead of ignore.",
        ignore=[column.name for column in columns],
    )


def _determines_labels(values: NDArray[Any], labels: Indices, column_count: int) -> bool:
    """Whether `values` has few distinct values, each with one label, beyond chance.

    The significance threshold is corrected for testing `column_count` columns.
    """
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    class_sizes = np.bincount(labels)
    class_sizes = class_sizes[class_sizes > 0]
    # A measurement that separates the classes is a valid feature, so numbers have a lower limit.
    max_distinct_count = len(labels) / (3 if values.dtype == object else 10)
    if not len(class_sizes) <= len(distinct) <= max(max_distinct_count, len(class_sizes) + 1):
        return False
    return is_function_of(labels, codes, MAX_CHANCE_PROBABILITY / column_count)


def is_function_of(
    targets: Indices, keys: Indices, max_chance: float, is_tested: NDArray[np.bool_] | None = None
) -> bool:
    """Whether nearly all rows with one key have one target, and this is unlikely to be chance.

    With `is_tested`, only those rows count, but all rows give the frequencies of the targets.
    """
    fractions = np.bincount(targets) / max(len(targets), 1)
    if is_tested is not None:
        targets, keys = targets[is_tested], keys[is_tested]
    if not len(targets):
        return False
    minority_count = len(targets) - np.bincount(targets).max()
    if count_exceptions(targets, keys).sum() > MAX_EXCEPTION_FRACTION * minority_count:
        return False
    repeat_count = len(targets) - len(np.unique(keys))
    return bool(repeat_count * np.log(fractions[targets]).mean() < np.log(max_chance))


def count_exceptions(targets: Indices, keys: Indices) -> Indices:
    """Return, for each key, the number of its rows that do not have its most frequent target."""
    target_count = targets.max() + 1
    pairs, counts = np.unique(keys * target_count + targets, return_counts=True)
    majority_counts = np.zeros(keys.max() + 1, int)
    np.maximum.at(majority_counts, pairs // target_count, counts)
    return np.bincount(keys) - majority_counts
