"""Significance tests and confidence intervals. docs/statistics.md explains the choices."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

ALPHA = 0.05
MIN_SAMPLES = 3
# Scores are rounded to this precision, which removes differences due to summation order.
DECIMALS = 9


def compute_standard_error(samples: ArrayLike, test_train_ratio: float) -> float:
    """Return the standard error of the mean, with Nadeau and Bengio's overlap correction.

    `test_train_ratio` is the number of test items divided by the number of all other labelled
    items, or 0 for a single split.
    """
    values = np.asarray(samples)
    return math.sqrt(values.var(ddof=1) * (1 / len(values) + test_train_ratio))


def compute_ci_half_width(samples: ArrayLike, test_train_ratio: float) -> float:
    """Return the half-width of the confidence interval of the mean."""
    return stats.t.ppf(1 - ALPHA / 2, np.size(samples) - 1) * compute_standard_error(
        samples, test_train_ratio
    )


def compute_paired_p_value(differences: ArrayLike) -> float:
    """Return the two-sided p-value of the paired t-test, or 1 if t is undefined."""
    values = np.asarray(differences).round(DECIMALS)
    if len(values) < MIN_SAMPLES or not np.ptp(values):
        return 1.0
    t = abs(values.mean()) / compute_standard_error(values, test_train_ratio=0)
    return float(2 * stats.t.sf(t, len(values) - 1))


def compute_signed_rank_test(differences: ArrayLike) -> tuple[float, bool]:
    """Return Wilcoxon's exact two-sided p-value, and whether the positive rank sum is larger.

    Zeros are dropped. SciPy's exact method assumes no ties, and its permutation method enumerates
    2^n signs, so the null distribution is convolved here from the observed ranks.
    """
    values = np.asarray(differences).round(DECIMALS)
    values = values[values != 0]
    ranks = (2 * stats.rankdata(abs(values))).astype(int)  # Doubled midranks are integers.
    positive_sum, negative_sum = ranks[values > 0].sum(), ranks[values < 0].sum()
    lower_tail = np.zeros(min(positive_sum, negative_sum) + 1)
    lower_tail[0] = 1
    for rank in ranks:
        lower_tail[rank:] += lower_tail[:-rank].copy()
        lower_tail /= 2
    return min(2 * float(lower_tail.sum()), 1.0), bool(positive_sum > negative_sum)


def compute_friedman_p_value(scores: NDArray[np.float64]) -> float:
    """Run Friedman's test on `scores` of shape [datasets, models], with at least three models."""
    ranks = stats.rankdata(scores, axis=1)
    return float(stats.friedmanchisquare(*ranks.T).pvalue) if np.ptp(ranks) else 1.0


def apply_holm_correction(p_values: ArrayLike, comparison_count: int) -> NDArray[np.float64]:
    """Adjust `p_values` for `comparison_count` comparisons. Omitted ones count as p = 1."""
    values = np.asarray(p_values, float)
    order, adjusted = values.argsort(), np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(
        values[order] * (comparison_count - np.arange(len(values)))
    )
    return adjusted.clip(max=1)


def get_min_dataset_count(comparison_count: int) -> int:
    """Return the minimum number of datasets for which a win on every dataset is significant."""
    return math.floor(math.log2(2 * comparison_count / ALPHA)) + 1
