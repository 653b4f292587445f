"""Detects the extra attributes of PyG data that reveal labels or splits, by name or by content."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench.data.attributes import Attribute, Scope
from hdsbench.data.splits import Indices
from hdsbench.data.user.label_leakage import count_exceptions, is_function_of
from hdsbench.tasks import Labels

_RESERVED_NAME = re.compile(
    r"(^|_)(ys?|(label|target|mask|split|fold)s?|class(es)?|train(ing)?|val(id(ation)?)?|test)"
    r"\d*(_|$)",
    re.I,
)
# Higher than for a table's columns, since a false alarm withholds an attribute and stops no run.
MAX_CHANCE_PROBABILITY = 1e-3
# With fewer rows per value, a column is a measurement or an identifier, and not a code.
MIN_ROWS_PER_VALUE = 3
MIN_COPIED_LABELS = 3
MAX_ROUNDING_ERROR = 0.25


@dataclass(frozen=True)
class LeakageDetector:
    """The labels and masks of a dataset, and its structure before edges are coalesced.

    Attributes:
        y: [items] or [items, tasks], with -1 for a missing label.
        masks: One array [items, splits] for each part of the splits.
        batch: The graph of each node, or None if the items are nodes.
    """

    y: Labels
    masks: Sequence[NDArray[np.bool_]]
    edge_index: Indices
    batch: Indices | None

    def is_leak(self, name: str, attribute: Attribute[NDArray[Any]]) -> bool:
        if _RESERVED_NAME.search(name):
            return True
        if not attribute.values.size:
            return False
        matrix = attribute.values.reshape(len(attribute.values), -1)
        columns = list(_list_columns(matrix))
        owners = self._get_owners(attribute.scope)
        return any(
            _reveals_labels(matrix, columns, labels, owners)
            for labels in self.y.reshape(len(self.y), -1).T
        ) or self._reveals_splits(columns, owners)

    def _get_owners(self, scope: Scope) -> Sequence[Indices]:
        """Return the item of each row. An edge of a node task has two: its source and target."""
        if self.batch is None:
            return list(self.edge_index) if scope == "edge" else [np.arange(len(self.y))]
        if scope == "graph":
            return [np.arange(len(self.y))]
        return [self.batch if scope == "node" else self.batch[self.edge_index[0]]]

    def _reveals_splits(self, columns: Sequence["_Column"], owners: Sequence[Indices]) -> bool:
        if not self.masks:
            return False
        chance = MAX_CHANCE_PROBABILITY / len(columns)
        # The most frequent value is the fill value of a masked attribute.
        indicators = [column.codes == np.bincount(column.codes).argmax() for column in columns]
        for masks in np.stack(np.broadcast_arrays(*self.masks)).transpose(2, 0, 1):
            keys = _combine_keys(2 ** np.arange(len(masks)) @ masks, owners)
            if any(is_function_of(flags.astype(int), keys, chance) for flags in indicators):
                return True
            if any(_starts_with_indices(columns[0].values, mask) for mask in masks):
                return True
        return False


@dataclass(frozen=True)
class _Column:
    """`codes` numbers the distinct `values`, NaN included."""

    values: NDArray[Any]
    codes: Indices

    @classmethod
    def from_values(cls, values: NDArray[Any]) -> "_Column":
        return cls(values, pd.factorize(values.astype(float), use_na_sentinel=False)[0])


def _list_columns(matrix: NDArray[Any]) -> Iterator[_Column]:
    """Yield each column of `matrix`, and then the rounded form of those that are near integers."""
    yield from map(_Column.from_values, matrix.T)
    if matrix.dtype.kind == "f":
        errors = np.abs(np.nan_to_num(matrix) - np.nan_to_num(matrix).round()).max(0)
        is_near_integer = (errors > 0) & (errors < MAX_ROUNDING_ERROR)
        yield from map(_Column.from_values, matrix[:, is_near_integer].round().T)


def _reveals_labels(
    matrix: NDArray[Any], columns: Sequence[_Column], labels: Indices, owners: Sequence[Indices]
) -> bool:
    class_count = labels.max() + 1
    if class_count < 1:
        return False
    is_narrow = matrix.shape[1] <= class_count
    if matrix.shape[1] == class_count > 1:  # It may be one-hot, with constant rows where masked.
        is_constant = ~(matrix.max(1) > matrix.min(1))
        columns = [*columns, _Column.from_values(np.where(is_constant, -1, matrix.argmax(1)))]
    chance = MAX_CHANCE_PROBABILITY / len(columns)
    keys = _combine_keys(labels + 1, owners)
    is_labelled = np.all([labels[items] >= 0 for items in owners], axis=0)
    for column in columns:
        if is_function_of(column.codes[is_labelled], keys[is_labelled], chance):
            return True
        if len(owners) == 1 and _is_rolled_copy(column.values, labels):
            return True
    for items in owners:
        classes = [_find_revealed_classes(column, labels, items, chance) for column in columns]
        # In a wide matrix, such as a bag of words, one column may indicate one class by nature.
        adjacent_classes = (left | right for left, right in pairwise([*classes, set()]))
        if any(len(revealed) >= (1 if is_narrow else 2) for revealed in adjacent_classes):
            return True
        if is_narrow and any(_is_masked_copy(column, labels, items) for column in columns):
            return True
    return False


def _combine_keys(item_keys: Indices, owners: Sequence[Indices]) -> Indices:
    """Return a key for each row that identifies the keys of all its `owners`."""
    shape = [item_keys.max() + 1] * len(owners)
    return np.asarray(np.ravel_multi_index([item_keys[items] for items in owners], shape))


def _select_distinct_rows(column: _Column, labels: Indices, items: Indices) -> Indices:
    """Return one row for each value of each labelled item, so that no item counts repeatedly."""
    is_repeated = pd.Series(items * (column.codes.max() + 1) + column.codes).duplicated()
    return np.flatnonzero(~is_repeated.to_numpy() & (labels[items] >= 0))


def _find_revealed_classes(
    column: _Column, labels: Indices, items: Indices, max_chance: float
) -> set[int]:
    """Return the classes of the rows whose value determines the label, if all values but one do."""
    if column.codes.max() * MIN_ROWS_PER_VALUE > len(items):
        return set()
    rows = _select_distinct_rows(column, labels, items)
    codes, row_labels = column.codes[rows], labels[items[rows]]
    if not len(rows) or len(np.unique(codes)) * MIN_ROWS_PER_VALUE > len(rows):
        return set()
    exception_counts = count_exceptions(row_labels, codes)
    is_unmasked = (codes != exception_counts.argmax()) | (not exception_counts.any())
    if not is_function_of(row_labels, codes, max_chance, is_unmasked):
        return set()
    return set(np.unique(row_labels[is_unmasked]).tolist())


def _is_masked_copy(column: _Column, labels: Indices, items: Indices) -> bool:
    """Whether all values but the most frequent equal the label plus a constant.

    This also finds copies of too few labels to be statistically significant.
    """
    rows = _select_distinct_rows(column, labels, items)
    rows = rows[column.codes[rows] != np.bincount(column.codes).argmax()]
    row_labels = labels[items[rows]]
    offsets = np.unique(column.values[rows] - row_labels)
    return len(rows) >= MIN_COPIED_LABELS and len(offsets) == 1 and len(np.unique(row_labels)) > 1


def _is_rolled_copy(values: NDArray[Any], labels: Indices) -> bool:
    return any(np.array_equal(values, np.roll(labels, shift)) for shift in (-1, 0, 1))


def _starts_with_indices(values: NDArray[Any], mask: NDArray[np.bool_]) -> bool:
    """Whether `values` is a padded list of the indices of `mask`, or a permutation that splits."""
    indices = np.flatnonzero(mask)
    is_range = np.array_equal(values, np.arange(len(values)))
    starts_with_indices = np.array_equal(np.sort(values[: len(indices)]), indices)
    return len(indices) > 1 and starts_with_indices and not is_range
