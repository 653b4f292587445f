"""Encodes user labels as class indices."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench import DataError

MAX_CLASSES = 5_000


def encode_labels(
    labels: NDArray[Any], is_labelled: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], list[str]]:
    """Return class indices, with -1 where `is_labelled` is false, and the sorted class names."""
    codes, distinct_labels = pd.factorize(labels[is_labelled])
    if not 2 <= len(distinct_labels) <= MAX_CLASSES:
        raise DataError(
            f"Classification needs 2 to {MAX_CLASSES:,} different labels, "
            f"not {len(distinct_labels):,}."
        )
    names = pd.Series(distinct_labels).astype(str)
    # Sort numbers by value, so that 10 follows 9.
    keys = pd.DataFrame({"value": pd.to_numeric(names, errors="coerce"), "name": names})
    order = keys.sort_values(["value", "name"]).index.to_numpy()
    y = np.full(len(labels), -1)
    y[is_labelled] = order.argsort()[codes]
    return y, names[order].tolist()
