"""Step-down elimination, so that a noisy model far from the reference does not widen the margin.

Each step drops the models whose gap exceeds the margin, and estimates the variances on the rest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hdsbench.analysis.margins import MeanDifferenceTest, fit_mean_difference_test


@dataclass(frozen=True)
class StepDownTest:
    """`gaps` holds each model's absolute difference in mean from the reference."""

    steps: list[MeanDifferenceTest]
    gaps: NDArray[np.float64]

    @cached_property
    def margin(self) -> NDArray[np.float64]:
        """The minimum margin of all steps. A model is eliminated exactly if its gap exceeds it."""
        return np.min([step.margin for step in self.steps], axis=0)

    def compute_p_value(self, gap: float) -> float:
        """Return the p-value at the step that eliminates `gap`, or an earlier step's if larger."""
        for index, step in enumerate(self.steps):
            if abs(gap) > step.margin:
                return max([step.compute_p_value(gap), *self._step_p_values[:index]])
        return min(self.steps, key=lambda step: float(step.margin)).compute_p_value(gap)

    @cached_property
    def _step_p_values(self) -> list[float]:
        """For each step but the last, the p-value of the smallest gap that it eliminates."""
        return [s.compute_p_value(self.gaps[self.gaps > s.margin].min()) for s in self.steps[:-1]]

    @property
    def name(self) -> str:
        first = self.steps[0]
        return f"step-down {first.name}" if first.model_count > 2 else first.name


def fit_step_down_test(
    scores: NDArray[np.float64], test_train_ratio: float, baseline_index: int | None = None
) -> StepDownTest:
    """Apply `fit_mean_difference_test` stepwise, against the baseline or else the best mean."""
    means = scores.mean(-1)
    reference = means.max(-1) if baseline_index is None else means[..., baseline_index]
    gaps = abs(means - reference[..., None])
    steps, is_included = [], np.ones(gaps.shape, bool)
    while True:
        steps.append(
            fit_mean_difference_test(scores, test_train_ratio, baseline_index, is_included)
        )
        is_eliminated = is_included & (gaps > steps[-1].margin[..., None])
        if not is_eliminated.any():
            return StepDownTest(steps, gaps)
        is_included = is_included & ~is_eliminated
