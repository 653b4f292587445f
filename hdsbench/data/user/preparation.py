"""Preprocessing that applies to user data in every format, but not to published benchmarks."""

from copy import copy

import numpy as np

from hdsbench.data.datasets import Data
from hdsbench.data.levels import create_level_analyzer
from hdsbench.data.user.column_names import format_truncated_list
from hdsbench.data.user.labels import is_regression_target
from hdsbench.errors import InputError
from hdsbench.formatting import pluralize

# Accuracy is the metric if the largest class has less than this fraction of the items.
MAX_MAJORITY_FRACTION, MAX_BINARY_MAJORITY_FRACTION = 0.5, 0.65
# Larger feature values prevent gradient descent from converging.
MAX_UNSCALED_MAGNITUDE = 1000


def prepare_user_data(original: Data) -> Data:
    """Return a copy with `metric`, `canonical_indices` and `notes` set. Raises InputError."""
    data, notes = copy(original), list(original.notes)
    for name in ("strata", "fingerprint"):
        vars(data).pop(name, None)
    if not data.is_multilabel:
        _drop_unused_classes(data, notes)
        if not data.has_validated_labels and is_regression_target(data.class_names, data.y):
            raise InputError(
                f"Its labels look like a quantity: they take {len(np.unique(data.y)):,} values up "
                f"to {data.class_names[-1]}. Regression is not supported. If they are classes, "
                "number them consecutively from 0."
            )
    data.metric = data.metric or select_metric(data)
    if data.one_way_edge_count and not data.is_declared_undirected:
        is_mixed = data.one_way_edge_count < data.counts.edges
        edges = pluralize(data.one_way_edge_count, "one-way edge") if is_mixed else "the edges"
        notes.append(f"made {edges} undirected")
    data.canonical_indices = create_level_analyzer(data).find_canonical_indices()
    if data.canonical_indices is not None and not data.splits:
        count = int((data.canonical_indices != np.arange(len(data.y))).sum())
        notes.append(f"splits keep {pluralize(count, 'duplicate node')} with the original")
    magnitude = max(data.x.max(), -data.x.min())
    if not data.feature_encoder and magnitude > MAX_UNSCALED_MAGNITUDE:
        notes.append(f"features reach {magnitude:.3g} and are used as given, so scale them")
    data.notes = notes
    return data


def select_metric(data: Data) -> str:
    """Return accuracy, unless always predicting the largest class would score well by it."""
    sizes = np.bincount(data.y[data.y >= 0])
    majority = sizes.max() / sizes.sum()
    if len(sizes) == 2:
        return "roc-auc" if majority >= MAX_BINARY_MAJORITY_FRACTION else "accuracy"
    return "macro-f1" if majority >= MAX_MAJORITY_FRACTION else "accuracy"


def _drop_unused_classes(data: Data, notes: list[str]) -> None:
    """Mark the items of a class that is in no official split as unlabelled."""
    if not data.splits:
        return
    used_classes = np.unique(np.concatenate([data.y[split.nodes] for split in data.splits]))
    if len(unused_classes := np.setdiff1d(data.y[data.y >= 0], used_classes)):
        if len(used_classes) < 2:
            raise InputError("Its splits contain only one class.")
        names = format_truncated_list([repr(data.class_names[label]) for label in unused_classes])
        notes.append(f"no label: {names}, which no split contains")
        data.y = np.where(np.isin(data.y, used_classes), np.searchsorted(used_classes, data.y), -1)
        data.class_names = [data.class_names[label] for label in used_classes]
