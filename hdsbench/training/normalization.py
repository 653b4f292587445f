"""Feature normalisation for the setting `row_normalize`."""

import torch
from torch import Tensor

from hdsbench.registry.settings import RowNormalization

# The published settings suit Cora and CiteSeer, whose nodes have up to this many words on average.
# With hundreds of words, L1-normalised inputs are so small that weight decay dominates the loss.
REFERENCE_WORD_COUNT = 32
# Non-integer features, such as TF-IDF weights, are treated as counts only below this density.
MAX_WEIGHT_DENSITY = 0.2
CHUNK_ELEMENTS = 2**14


def normalize_rows(x: Tensor, method: RowNormalization) -> None:
    """Divide each row of `x` [nodes, features] in place. A row of zeros stays as it is.

    Only counts are normalised: dividing measurements by their sum would mix their columns.

    The divisor is the L1 norm for True and the L2 norm for "l2". With "scaled", all rows get one
    L1 norm: their mean word count over `REFERENCE_WORD_COUNT`, but at least 1. A row's word count
    is its L1 norm over its largest magnitude.
    """
    if not method or not contains_counts(x):
        return
    divisors = x.norm(p=2 if method == "l2" else 1, dim=1, keepdim=True)
    if method == "scaled":
        word_counts = (divisors / x.norm(p=torch.inf, dim=1, keepdim=True)).nan_to_num(0)
        divisors /= (word_counts.mean() / REFERENCE_WORD_COUNT).clamp(min=1)
    x.div_(torch.where(divisors > 0, divisors, 1))


def contains_counts(x: Tensor) -> bool:
    """Whether `x` is non-negative, is sparse or integer, and has no column of measurements.

    A column of measurements, such as an age, is never zero and has a value above 1.
    """
    column_minima, column_maxima = x.aminmax(dim=0)
    is_measurement = (column_minima > 0) & (column_maxima > 1)
    if x.shape[1] < 2 or column_minima.min() < 0 or is_measurement.any():
        return False
    nonzero_count = torch.linalg.vector_norm(x, 0, dim=1).sum(dtype=torch.float64)
    if nonzero_count < MAX_WEIGHT_DENSITY * x.numel():
        return True
    # In chunks, since a copy of x would count in the model's peak memory.
    chunks = x.split(max(CHUNK_ELEMENTS // x.shape[1], len(x) // 256, 1))
    return not torch.stack([chunk.frac().any() for chunk in chunks]).any()
