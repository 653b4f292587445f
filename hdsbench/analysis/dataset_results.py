"""The records of all models on one version of a dataset, and their statistical comparison."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from hdsbench.analysis import significance
from hdsbench.analysis.step_down import StepDownTest, fit_step_down_test
from hdsbench.results.labels import format_model_label
from hdsbench.results.record import Record
from hdsbench.results.summary import get_scores, is_one_class_pair


@dataclass(frozen=True)
class DatasetComparison:
    """The comparison of the models on one dataset in one metric.

    Attributes:
        signed_means: Each model's mean score, signed so that higher is better, best first.
        reference: The model that all others are compared with. None if no test was run.
        test: The fitted test. None if no test was run.
        untested_reason: Why no test was run. None if one was, or if fewer than two models have
            a score.
    """

    signed_means: dict[str, float]
    reference: str | None = None
    test: StepDownTest | None = None
    untested_reason: str | None = None

    @property
    def margin(self) -> float | None:
        return float(self.test.margin) if self.test else None

    @cached_property
    def gaps(self) -> dict[str, float]:
        """Each tested model's signed mean minus that of the reference."""
        if self.reference is None:
            return {}
        return {
            model: mean - self.signed_means[self.reference]
            for model, mean in self.signed_means.items()
            if model != self.reference
        }

    def compute_p_value(self, model: str) -> float | None:
        if self.test is None or model not in self.gaps:
            return None
        return self.test.compute_p_value(self.gaps[model])

    @property
    def is_reference_best(self) -> bool:
        """Whether the reference is significantly better than every other model."""
        return {self.get_relation(model) for model in self.gaps} == {"worse"}

    def has_best_mean(self, model: str) -> bool:
        means = self.signed_means
        return len(means) > 1 and means[model] == next(iter(means.values()))

    def get_relation(self, model: str) -> str:
        """Compare `model` with the reference: "better", "worse", "tied", or "" if untested."""
        if self.margin is None or model not in self.gaps:
            return ""
        if abs(self.gaps[model]) <= self.margin:
            return "tied"
        return "better" if self.gaps[model] > 0 else "worse"


class DatasetResults:
    """The records on one version of a dataset, by model label: one column of a `ResultTable`.

    `hardware_identities` is in order of preference, which selects the record of a pair that ran
    on several devices.
    """

    def __init__(
        self,
        label: str,
        records: Sequence[Record],
        hardware_identities: Sequence[str],
        baseline: str | None,
    ) -> None:
        self.label, self.baseline = label, baseline
        latest = max(records, key=lambda record: record.asked_at)
        self.dataset, self.last_requested_at = latest.dataset, latest.asked_at
        self.unranked_reason = self.dataset.unranked
        self.records_by_hardware: dict[str, dict[str, Record]] = {
            hardware: {} for hardware in hardware_identities
        }
        for record in records:
            self.records_by_hardware[record.hardware.identity][format_model_label(record)] = record
        # Prefer a successful record, then the preferred hardware. The score plays no role.
        self.records: dict[str, Record] = {}
        for hardware_records in self.records_by_hardware.values():
            for model, record in hardware_records.items():
                selected = self.records.get(model)
                if selected is None or (selected.failure and not record.failure):
                    self.records[model] = record
        self.one_class_models = {m for m, r in self.records.items() if is_one_class_pair(r)}
        self._cached_comparisons: dict[str, DatasetComparison] = {}

    def compare_models(self, metric: str | None = None) -> DatasetComparison:
        """Compare the models in `metric`, by default the main metric."""
        metric = metric or self.dataset.metric
        if metric not in self._cached_comparisons:
            self._cached_comparisons[metric] = self._compute_comparison(metric, self.baseline)
        return self._cached_comparisons[metric]

    @cached_property
    def all_pairs_comparison(self) -> DatasetComparison:
        """The comparison with the best mean in the main metric, even if there is a baseline."""
        if self.baseline:
            return self._compute_comparison(self.dataset.metric, None)
        return self.compare_models()

    def _compute_comparison(self, metric: str, baseline: str | None) -> DatasetComparison:
        unsorted_means = {
            model: mean
            for model, record in self.records.items()
            if (mean := get_signed_mean(record, metric)) is not None
        }
        order = sorted(
            unsorted_means, key=lambda m: (-unsorted_means[m], m in self.one_class_models)
        )
        means = {model: unsorted_means[model] for model in order}
        if len(means) < 2:
            return DatasetComparison(means)
        reference = baseline or next(iter(means))
        if reference not in means:
            return DatasetComparison(means, untested_reason="the baseline has no score")
        rows = [get_samples(self.records[model], metric) for model in means]
        if max(map(len, rows)) < significance.MIN_SAMPLES:
            reason = f"fewer than {significance.MIN_SAMPLES} runs or splits"
            return DatasetComparison(means, untested_reason=reason)
        # A gap between means over different splits is confounded with the splits' difficulty.
        if any(row.keys() != rows[0].keys() for row in rows):
            reason = "the models' scores cover different runs"
            return DatasetComparison(means, untested_reason=reason)
        sign = self.records[reference].metrics[metric].sign
        test = fit_step_down_test(
            sign * np.array([[row[name] for name in rows[0]] for row in rows]),
            get_test_train_ratio(self.records[reference]),
            list(means).index(reference) if baseline else None,
        )
        if np.isinf(test.margin):
            return DatasetComparison(means, untested_reason="the gaps are the same in every run")
        return DatasetComparison(means, reference, test)

    @cached_property
    def representative_record(self) -> Record:
        """The record with the most runs, from which the splits and metrics are read."""
        return max(self.records.values(), key=lambda record: len(record.runs))

    @property
    def split_summary(self) -> str:
        if not (runs := self.representative_record.runs):
            return ""
        prefix = runs[0].split.partition("-")[0]
        split_type = "cross-validation" if prefix == "fold" else prefix
        count = len({run.split for run in runs})
        noun = "splits" if count > 1 else "split"
        has_varying_sizes = any(run.split_sizes != runs[0].split_sizes for run in runs)
        qualifier = ", the first" if has_varying_sizes else ""
        sizes = " / ".join(f"{size:,} {subset}" for subset, size in runs[0].split_sizes.items())
        return f"{count} {split_type} {noun}{qualifier} of {sizes}"

    @property
    def formatted_statistics(self) -> dict[str, str]:
        statistics = self.dataset.statistics
        names = ["graphs"] if self.dataset.task == "graph" else []
        names += ["nodes", "edges", "features"]
        names.append("binary_tasks" if "binary_tasks" in statistics else "classes")
        formatted = {
            name.replace("_", " "): f"{statistics[name]:,}" for name in names if name in statistics
        }
        if (homophily := statistics.get("homophily")) is not None:
            formatted["homophily"] = f"{homophily:.2f}"
        return formatted

    @property
    def caption(self) -> str:
        statistics = ", ".join(f"{text} {name}" for name, text in self.formatted_statistics.items())
        parts = (self.dataset.description, statistics, self.split_summary, self.dataset.credit)
        return " ".join(f"{part.rstrip('.')}." for part in parts if part)


def get_signed_mean(record: Record, metric: str) -> float | None:
    """Return the mean test score, signed so that higher is better, or None if there is no score."""
    if record.failure or not (values := get_scores(record, metric)):
        return None
    sign = record.metrics[metric].sign
    return sign * round(fmean(values), significance.DECIMALS)


def get_samples(record: Record, metric: str) -> Mapping[str, float]:
    """Return the mean test score of each split or, if there is only one split, of each run."""
    is_per_run, scores_by_sample = has_one_split(record), defaultdict(list)
    for index, run in enumerate(record.runs):
        if metric in run.test:
            scores_by_sample[str(index) if is_per_run else run.split].append(run.test[metric])
    return {name: fmean(scores) for name, scores in scores_by_sample.items()}


def has_one_split(record: Record) -> bool:
    return len({run.split for run in record.runs}) == 1


def get_test_train_ratio(record: Record) -> float:
    """Return the ratio of test items to all other labelled items, or 0 for a single split."""
    if has_one_split(record):
        return 0.0
    sizes, statistics = record.runs[0].split_sizes, record.dataset.statistics
    level = record.dataset.task
    labelled_count = statistics.get(f"{level}s", 0) - statistics.get(f"unlabelled_{level}s", 0)
    return sizes["test"] / (max(labelled_count, sum(sizes.values())) - sizes["test"])
