"""Detects row numbers and secondary ids, which leak the labels in a table sorted by class."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

# With fewer rows, distinct integers are too likely to be measurements.
MIN_ROWS = 10
MIN_DISTINCT_FRACTION = 0.98
_ID_NAME = re.compile(r"(.*[\W_])?(id|idx|index|key|no|nr|number|row)|.*id|level_0|\.\.\.1")
_ROW_NUMBER_NAMES = ("index", "level_0", "x", "...1")
# Unix times from 2000 to 2040, in seconds.
_TIME_RANGE = (9.46e8, 2.21e9)
_MIN_ID_DIGITS = 6


def find_identifier_type(name: str, values: NDArray[np.floating[Any]]) -> str | None:
    """Return "row numbers" or "a second id" if the numeric column is one of them."""
    present = values[~np.isnan(values)]
    if len(present) < max(len(values) / 2, 3) or (present % 1).any():
        return None
    steps = np.diff(present)
    is_monotonic = (steps > 0).all() or (steps < 0).all()
    if len(present) < MIN_ROWS:
        is_row_counter = (steps == 1).all() and present[0] in (0, 1) and len(present) > 4
        is_named_counter = is_monotonic and name in _ROW_NUMBER_NAMES
        return "row numbers" if is_row_counter or is_named_counter else None
    if present.max() - present.min() + 1 < MIN_DISTINCT_FRACTION * len(present):
        return None
    distinct = np.unique(present)
    if len(distinct) < MIN_DISTINCT_FRACTION * len(present):
        return None
    if _ID_NAME.fullmatch(name) and not name.endswith(("paid", "bid", "acid", "valid")):
        return "row numbers" if is_monotonic else "a second id"
    is_dense = distinct[-1] - distinct[0] < 1.5 * len(distinct)
    if not is_dense and _are_unix_times(distinct):
        return None
    if is_monotonic:
        return "row numbers"
    return "a second id" if is_dense or _is_uniformly_distributed(distinct) else None


def _are_unix_times(values: NDArray[Any]) -> bool:
    low, high = _TIME_RANGE
    return any(low * unit < values[0] and values[-1] < high * unit for unit in (1, 1e3, 1e6, 1e9))


def _is_uniformly_distributed(values: NDArray[Any]) -> bool:
    """Whether sorted `values` are long and uniform, like random ids and unlike measurements."""
    if np.median(values) < 10 ** (_MIN_ID_DIGITS - 1) or not (values % 10).any():
        return False
    quantiles = (values - values[0]) / (values[-1] - values[0])
    distance = np.abs(quantiles - np.linspace(0, 1, len(values))).max()
    return bool(distance < 1.95 / np.sqrt(len(values)))  # Kolmogorov-Smirnov, at p = 0.001.
