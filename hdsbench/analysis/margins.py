"""Tukey's test of the gaps between means on one dataset, made robust to unequal variances.

All comparisons share one margin, so a larger gap is never less significant than a smaller one.
docs/statistics.md gives the formulas and the simulated false-positive rates.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from hdsbench.analysis.significance import ALPHA, DECIMALS

# At ALPHA, one noisy model alone would use the whole error rate and leave none for other pairs.
NOISIEST_PAIR_ALPHA = 0.04


@dataclass(frozen=True)
class MeanDifferenceTest:
    """A gap must be significant with respect to both `pooled_error` and `largest_error`.

    Both are standard errors of a gap: pooled over the models, and of the noisiest compared pair.
    They have the batch shape of the scores.
    """

    model_count: int
    sample_count: int
    has_baseline: bool
    pooled_error: NDArray[np.float64]
    largest_error: NDArray[np.float64]

    @cached_property
    def margin(self) -> NDArray[np.float64]:
        """The gap at which the p-value is ALPHA. It is infinite if no gap varies."""
        count, degrees_of_freedom = self.model_count, self._pooled_degrees_of_freedom
        if self._is_tukey:
            pooled = _get_critical_range(count, degrees_of_freedom) / math.sqrt(2)
        else:
            pooled = stats.t.isf(ALPHA / 2 / (count - 1), degrees_of_freedom)
        paired = stats.t.isf(self._pair_alpha / 2, self.sample_count - 1)
        margin = np.maximum(pooled * self.pooled_error, paired * self.largest_error)
        return np.where(self.largest_error > 0, margin, np.inf)

    def compute_p_value(self, gap: float) -> float:
        """Return the two-sided adjusted p-value. Tukey's test takes about 20 ms in SciPy."""
        count, degrees_of_freedom = self.model_count, self._pooled_degrees_of_freedom
        t = abs(gap) / self.pooled_error
        if self._is_tukey:
            pooled = stats.studentized_range.sf(t * math.sqrt(2), count, degrees_of_freedom)
        else:
            pooled = 2 * (count - 1) * stats.t.sf(t, degrees_of_freedom)
        paired = 2 * stats.t.sf(abs(gap) / self.largest_error, self.sample_count - 1)
        return float(min(max(pooled, paired * ALPHA / self._pair_alpha), 1))

    @property
    def name(self) -> str:
        if self.model_count == 2:
            return "paired t-test"
        method = "Tukey's test" if self._is_tukey else "Bonferroni-corrected t-tests"
        return f"{method} adjusted for unequal variances"

    @property
    def _is_tukey(self) -> bool:
        return self.model_count > 2 and not self.has_baseline

    @property
    def _pooled_degrees_of_freedom(self) -> int:
        return (self.model_count - 1) * (self.sample_count - 1)

    @property
    def _pair_alpha(self) -> float:
        return ALPHA if self.model_count == 2 else NOISIEST_PAIR_ALPHA


def fit_mean_difference_test(
    scores: NDArray[np.float64],
    test_train_ratio: float,
    baseline_index: int | None = None,
    is_included: NDArray[np.bool_] | None = None,
) -> MeanDifferenceTest:
    """Estimate the standard errors of the gaps from `scores` of shape [..., models, samples].

    `test_train_ratio` is as in `compute_standard_error`. The errors are estimated from the models
    in the mask `is_included`, by default all. The quantiles remain those for all models, because
    smaller ones would leave no safety margin below ALPHA.
    """
    model_count, sample_count = scores.shape[-2:]
    mask = np.ones((model_count, 1), bool) if is_included is None else is_included[..., None]
    residuals = scores - scores.mean(-1, keepdims=True)
    residuals = mask * (residuals - residuals.mean(-2, keepdims=True, where=mask)).round(DECIMALS)
    covariance = residuals @ residuals.swapaxes(-1, -2) / (sample_count - 1)
    diagonal = covariance.diagonal(axis1=-2, axis2=-1)
    pair_variances = diagonal[..., :, None] + diagonal[..., None, :] - 2 * covariance
    pair_variances *= mask & mask.swapaxes(-1, -2)
    if baseline_index is None:
        compared_variances = pair_variances.reshape(*scores.shape[:-2], -1)
    else:
        compared_variances = pair_variances[..., baseline_index, :]
    # The unweighted mean of these is the ANOVA's model-by-split mean square.
    included_count = mask.sum(-2)
    model_variances = diagonal * included_count / np.maximum(included_count - 1, 1)
    max_variance = compared_variances.max(-1)
    estimates = [
        2 * _pool_variances(model_variances),  # For a few noisy models.
        _pool_variances(compared_variances),  # For correlated models, or a noisy baseline.
        max_variance / 2,  # For one noisy model among so many that they outweigh it.
    ]
    scale = 1 / sample_count + test_train_ratio
    errors = np.sqrt(np.max(estimates, axis=0) * scale), np.sqrt(max_variance * scale)
    return MeanDifferenceTest(model_count, sample_count, baseline_index is not None, *errors)


def _pool_variances(variances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the mean of `variances` weighted by themselves, so that small ones count less."""
    total = variances.sum(-1)
    return (variances**2).sum(-1) / np.where(total > 0, total, 1)


@cache
def _get_critical_range(model_count: int, degrees_of_freedom: int) -> float:
    """Cached, since SciPy takes about 0.2 s to invert the distribution."""
    return float(stats.studentized_range.isf(ALPHA, model_count, degrees_of_freedom))
