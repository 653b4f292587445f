"""One-hot encoding of integer codes, and the size limit of dense feature matrices."""

import numpy as np
from numpy.typing import NDArray

from hdsbench import DataError

MAX_ELEMENTS = 2**32


def check_element_count(row_count: int, column_count: int, hint: str = "") -> None:
    if row_count * column_count > MAX_ELEMENTS:
        raise DataError(
            f"The features of these {row_count:,} rows would have {column_count:,} columns, and "
            f"the limit is {MAX_ELEMENTS:,} numbers. {hint}".strip()
        )


def encode_one_hot(codes: NDArray[np.integer]) -> NDArray[np.float32]:
    """Encode each column of `codes` with one column per value in its range, as PyG does."""
    minima = codes.min(0)
    # In floating point, since the range of two int64 values can overflow.
    column_count = int((codes.max(0).astype(float) - minima + 1).sum())
    check_element_count(len(codes), column_count, "Number the labels consecutively.")
    widths = codes.max(0) - minima + 1
    features = np.zeros((len(codes), widths.sum()), np.float32)
    np.put_along_axis(features, codes + (widths.cumsum() - widths - minima), 1, 1)
    return features
