"""Mean ranks over the datasets, and which of their differences are significant."""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np
from scipy.stats import rankdata

from hdsbench.analysis import significance
from hdsbench.analysis.dataset_results import DatasetResults

# Substituted for a missing score. It is finite so that two missing scores differ by 0, not NaN.
_MISSING_SCORE = -1e150


class Ranking:
    """The mean ranks of the models, with significance tests across the datasets.

    Pairs without a score tie for the last rank, so a failed or skipped pair never improves a rank.

    Attributes:
        dataset_results: The ranked datasets.
        mean_ranks: The mean rank of each model, best first.
        tested_models: The models that were attempted on every ranked dataset.
        p_values: Adjusted p-values by (better model, worse model). Empty with too few datasets.
    """

    def __init__(
        self, models: Sequence[str], dataset_results: Sequence[DatasetResults], baseline: str | None
    ) -> None:
        self.baseline = baseline
        self.dataset_results = [
            results
            for results in dataset_results
            if results.compare_models().signed_means and not results.unranked_reason
        ]
        models = [model for model in models if any(self._get_attempted_mask(model))]
        dataset_means = (results.compare_models().signed_means for results in self.dataset_results)
        scores = np.array([[row.get(m, _MISSING_SCORE) for m in models] for row in dataset_means])
        self._scores = dict(zip(models, scores.T, strict=True))
        mean_ranks = rankdata(-scores, axis=1).mean(0).tolist() if models else []
        unsorted_ranks = dict(zip(models, mean_ranks, strict=True))
        order = sorted(
            models, key=lambda model: (unsorted_ranks[model], not self.is_eligible_for_best(model))
        )
        self.mean_ranks = {model: unsorted_ranks[model] for model in order}
        self.tested_models = [model for model in order if all(self._get_attempted_mask(model))]
        self.friedman_p_value: float | None = None
        self.p_values: dict[tuple[str, str], float] = {}
        has_enough_datasets = len(self.dataset_results) >= significance.get_min_dataset_count(1)
        if self.comparison_count and has_enough_datasets:
            self._run_tests()

    def _get_attempted_mask(self, model: str) -> list[bool]:
        records = (results.records.get(model) for results in self.dataset_results)
        return [bool(record and record.status != "unsupported") for record in records]

    def find_one_class_datasets(self, model: str) -> list[str]:
        return [r.label for r in self.dataset_results if model in r.one_class_models]

    def is_eligible_for_best(self, model: str) -> bool:
        """Return False if `model` predicts one class on at least half of the ranked datasets."""
        return 2 * len(self.find_one_class_datasets(model)) < len(self.dataset_results)

    @property
    def comparison_count(self) -> int:
        if self.baseline:
            return len(self.tested_models) - 1 if self.baseline in self.tested_models else 0
        return comb(len(self.tested_models), 2)

    def _run_tests(self) -> None:
        models = self.tested_models
        if len(models) > 2:
            scores = np.stack([self._scores[model] for model in models], 1)
            self.friedman_p_value = significance.compute_friedman_p_value(scores)
        if len(self.dataset_results) < significance.get_min_dataset_count(self.comparison_count):
            return
        if self.baseline:
            model_pairs = [(self.baseline, model) for model in models if model != self.baseline]
        else:
            model_pairs = list(combinations(models, 2))
        unadjusted = {}
        for first, second in model_pairs:
            differences = self._scores[first] - self._scores[second]
            p_value, is_first_better = significance.compute_signed_rank_test(differences)
            unadjusted[(first, second) if is_first_better else (second, first)] = p_value
        adjusted = significance.apply_holm_correction(list(unadjusted.values()), len(unadjusted))
        if not self.baseline:  # Post-hoc tests are significant only if Friedman's test is.
            adjusted = adjusted.clip(min=self.friedman_p_value or 0)
        self.p_values = dict(zip(unadjusted, adjusted.tolist(), strict=True))

    def outperforms(self, model: str, other: str) -> bool:
        """Return whether `model` is significantly better than `other`."""
        return self.p_values.get((model, other), 1) < significance.ALPHA

    def are_different(self, model: str, other: str) -> bool:
        """Return whether either model is significantly better than the other."""
        return self.outperforms(model, other) or self.outperforms(other, model)

    @property
    def cliques(self) -> list[list[str]]:
        """The maximal groups of consecutive models in which no two differ significantly."""
        if not self.p_values:
            return []
        models = self.tested_models
        if self.baseline:
            tied = [model for model in models if not self.are_different(model, self.baseline)]
            return [tied] if len(tied) > 1 else []
        cliques, end = [], 0
        for start in range(len(models)):
            previous_end = end = max(end, start + 1)
            while end < len(models) and not any(
                self.are_different(member, models[end]) for member in models[start:end]
            ):
                end += 1
            if end > previous_end:
                cliques.append(models[start:end])
        return cliques
