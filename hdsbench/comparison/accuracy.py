"""Detection of score changes, corrected for multiple comparisons over all pairs."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from hdsbench.analysis import significance
from hdsbench.comparison.changes import Change, ChangeStatus
from hdsbench.results.record import Record
from hdsbench.results.summary import get_scores


class _PairedScores:
    """The scores of the runs that both records have, signed so that higher is better."""

    def __init__(self, base: Record, new: Record) -> None:
        self.base, self.new, self.metric = base, new, base.dataset.metric
        paired = [
            (base_run.test[self.metric], new_run.test[self.metric])
            for base_run, new_run in zip(base.runs, new.runs, strict=False)
            if self.metric in base_run.test and self.metric in new_run.test
        ]
        sign = base.metrics[self.metric].sign
        self.before, self.after = sign * np.reshape(paired, (-1, 2)).T
        self.differences = self.after - self.before
        self.score_range = max(np.ptp(self.before), np.ptp(self.after)) if paired else 0.0

    @property
    def separation(self) -> float:
        """The distance from the best run of the worse record to the worst run of the better."""
        return max(self.after.min() - self.before.max(), self.before.min() - self.after.max())


def find_score_changes(
    record_pairs: Sequence[tuple[Record, Record]], threshold: float
) -> list[Change]:
    """Return the change in the main metric for each (base record, new record)."""
    all_scores = [_PairedScores(base, new) for base, new in record_pairs]
    # The comparison is conditional on the same splits, so it needs no overlap correction.
    p_values = [significance.compute_paired_p_value(scores.differences) for scores in all_scores]
    # Pairs with identical scores cannot be false positives, so the correction excludes them.
    changed_count = sum(scores.differences.any() for scores in all_scores)
    adjusted = significance.apply_holm_correction(p_values, changed_count)
    ranges_by_metric = defaultdict(list)
    for scores in all_scores:
        ranges_by_metric[scores.metric].append(scores.score_range)
    median_ranges = {metric: median(ranges) for metric, ranges in ranges_by_metric.items()}
    return [
        _classify_score_change(scores, p_value, median_ranges[scores.metric], threshold)
        for scores, p_value in zip(all_scores, adjusted.tolist(), strict=True)
    ]


def _classify_score_change(
    scores: _PairedScores, p_value: float, median_range: float, threshold: float
) -> Change:
    metric = scores.metric
    base_scores, new_scores = get_scores(scores.base, metric), get_scores(scores.new, metric)

    def create_change(verdict: ChangeStatus, note: str = "") -> Change:
        new_mean = fmean(new_scores) if new_scores else "undefined"
        return Change(scores.new, "accuracy", metric, fmean(base_scores), new_mean, verdict, note)

    if (run_count := len(scores.differences)) < len(base_scores):
        note = f"scored in {run_count} of the base's {len(base_scores)} runs"
        return create_change("regression", note)
    if scores.base.metrics[metric].unit != "%":
        threshold *= abs(fmean(base_scores)) / 100
    mean_difference = round(fmean(scores.differences), significance.DECIMALS)
    if abs(mean_difference) <= threshold:
        return create_change("same")
    verdict: ChangeStatus = "improvement" if mean_difference > 0 else "regression"
    if p_value < significance.ALPHA:
        return create_change(verdict, f"p = {p_value:.2g}")
    if run_count == 1:
        return create_change(verdict, "one run, so only the threshold applies")
    # With few runs and many pairs, the t-test has no power even for a large drop. One pair's range
    # may be small by chance, so the median range over all pairs is used too.
    if scores.separation > max(scores.score_range, 2 * median_range) + threshold:
        return create_change(verdict, "the score ranges are far apart")
    if run_count < significance.MIN_SAMPLES:
        return create_change("unclear", "too few runs to test")
    if np.allclose(scores.differences, mean_difference):
        return create_change(verdict, "the same difference in every run")
    return create_change("unclear", f"p = {p_value:.2g}")
