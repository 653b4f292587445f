"""A pair's hyperparameter search. Each split selects a trial by its validation labels only."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import batched, islice

import numpy as np

from hdsbench.config import MAX_RUNS
from hdsbench.errors import UsageError, format_exception_summary
from hdsbench.executors.base import CompletedJob, JobGenerator, JobGroup
from hdsbench.messages import FitResult, Job, RunLabels, RunResult
from hdsbench.results.record import Trial
from hdsbench.runner.plan import ModelConfig, Plan, PreparedDataset
from hdsbench.runner.tuning.journal import Journal
from hdsbench.runner.tuning.samplers import (
    get_settings_key,
    sample_adaptive_rounds,
    sample_quasi_random,
)
from hdsbench.runner.tuning.space import Settings, Space
from hdsbench.training.engine import find_divergence
from hdsbench.training.loaders import LOADERS
from hdsbench.training.sizing import GPU_STACK_LIMIT


class Search:
    """`run` fills `trials`, and calls `on_progress` with the number of finished trials."""

    def __init__(
        self,
        model_config: ModelConfig,
        prepared: PreparedDataset,
        plan: Plan,
        journal: Journal,
        core_count: int,
        on_progress: Callable[[int], None],
    ) -> None:
        self._model_config, self._model = model_config, model_config.model
        self._prepared, self._journal = prepared, journal
        self._core_count, self._on_progress = core_count, on_progress
        self._job = job = plan.create_job(model_config, prepared)
        self._metric = plan.metrics[job.metric]
        self._finished_trials = {
            get_settings_key(trial.settings): trial for trial in journal.read_trials()
        }
        self.trials: list[Trial] = []
        self._labels_by_split: dict[str, RunLabels] = {}
        for planned, labels in zip(prepared.runs, job.runs, strict=True):
            self._labels_by_split.setdefault(planned.split_name, labels)

    def run(self) -> JobGenerator:
        space = Space(self._model_config.space, self._model_config.info.settings)
        budget, seed = self._job.protocol.trials, self._job.protocol.seed
        if len(self._labels_by_split) > 1:
            # One split's validation items are another's test items, so sampling must ignore scores.
            candidates = list(islice(sample_quasi_random(space, seed), budget))
            yield from self._run_candidates(candidates)
            return
        ((split, labels),) = self._labels_by_split.items()
        # Search with a seed that no final run uses, so that selection does not bias the scores.
        search_seed = int(np.random.SeedSequence([seed, MAX_RUNS]).generate_state(1)[0])
        self._labels_by_split[split] = labels._replace(seed=search_seed)
        sign = self._metric.sign

        def get_score(settings: Settings) -> float | None:
            scores = self._finished_trials[get_settings_key(settings)].val
            return sign * scores[split] if scores else None

        for candidates in sample_adaptive_rounds(space, seed, budget, get_score):
            yield from self._run_candidates(candidates)

    def _run_candidates(self, candidates: Sequence[Settings]) -> JobGenerator:
        valid_candidates = list(filter(self._validate_candidate, candidates))
        groups = self._group_candidates(valid_candidates)
        has_job_for_each_core = len(groups) >= self._core_count
        # Retry the trials of a failed group individually, to isolate the failure.
        for attempt in (groups, [[settings] for settings in candidates]):
            pending_groups = filter(None, map(self._select_pending, attempt))
            yield self._create_job_group(list(pending_groups), has_job_for_each_core)
        self.trials += [self._finished_trials[key] for key in map(get_settings_key, candidates)]

    def _select_pending(self, group: Sequence[Settings]) -> list[Settings]:
        return [
            settings
            for settings in group
            if get_settings_key(settings) not in self._finished_trials
        ]

    def _validate_candidate(self, settings: Settings) -> bool:
        """Return whether `settings` pass type validation, and record a failed trial if not."""
        try:
            self._model.resolve(settings, self._job.task.level)
        except UsageError as error:
            trial = Trial(settings=settings, status="error", reason=str(error))
            self._finished_trials[get_settings_key(settings)] = trial
            return False
        return True

    def _group_candidates(self, candidates: Sequence[Settings]) -> list[list[Settings]]:
        """Group candidates that differ only in floats. Workers stack them if the model allows."""
        if not LOADERS[self._job.task.level].is_stackable or self._model.uses_fit_predict:
            return [[settings] for settings in candidates]
        by_structure = defaultdict(list)
        for settings in candidates:
            structure = {
                name: value for name, value in settings.items() if not isinstance(value, float)
            }
            by_structure[get_settings_key(structure)].append(settings)
        group_size = max(GPU_STACK_LIMIT // len(self._labels_by_split), 1)
        return [
            list(group)
            for similar in by_structure.values()
            for group in batched(similar, group_size)
        ]

    def _create_job_group(
        self, groups: Sequence[Sequence[Settings]], has_job_for_each_core: bool
    ) -> JobGroup:
        def on_end(index: int, completed: CompletedJob) -> None:
            group, outcome = groups[index], completed.outcome
            if isinstance(outcome, FitResult):
                run_results, seconds = iter(outcome.run_results), outcome.seconds / len(group)
                trials = [self._score_trial(settings, run_results, seconds) for settings in group]
            elif len(group) == 1:
                failure = outcome.model_dump(include={"status", "reason", "traceback"})
                trials = [Trial(settings=group[0], **failure)]
            else:
                return
            self._journal.add_trials(trials)
            self._finished_trials |= {get_settings_key(trial.settings): trial for trial in trials}
            self._on_progress(len(self._finished_trials))

        self._on_progress(len(self._finished_trials))
        jobs = {
            index: self._create_job(group, has_job_for_each_core)
            for index, group in enumerate(groups)
        }
        return JobGroup(jobs, on_end)

    def _create_job(self, group: Sequence[Settings], has_job_for_each_core: bool) -> Job:
        resolved = [self._model.resolve(settings, self._job.task.level) for settings in group]
        return replace(
            self._job,
            settings=resolved[0],
            runs=[labels for _ in group for labels in self._labels_by_split.values()],
            run_overrides=[settings for settings in resolved for _ in self._labels_by_split],
            has_job_for_each_core=has_job_for_each_core,
        )

    def _score_trial(
        self, settings: Settings, run_results: Iterator[RunResult], seconds: float
    ) -> Trial:
        """Score the next run result of each split. Divergence on one does not affect the others."""
        trial = Trial(settings=settings, status="ok", seconds=round(seconds, 3))
        for split, labels in self._labels_by_split.items():
            run_result = next(run_results)
            if reason := find_divergence(run_result, f"split {split}"):
                trial = trial.model_copy(update={"status": "diverged", "reason": reason})
                continue
            logits = run_result.logits[np.searchsorted(labels.nodes, labels.val)]
            try:
                trial.val[split] = self._prepared.score(self._metric, labels.val_labels, logits)
            except (Exception, SystemExit) as error:
                reason = f"{self._metric.name} on split {split}: {format_exception_summary(error)}"
                trial = trial.model_copy(update={"status": "error", "reason": reason})
            if history := run_result.training:
                trial.val_loss[split] = history.selected_val_loss
        return trial


def select_best_trial(trials: Sequence[Trial], split: str, sign: int) -> int:
    """Return the index of the trial with the best validation score on `split`.

    Ties go to the lowest validation loss, then the lowest index. If no trial has a score, return 0,
    the defaults, so that the final run reports the failure.
    """
    ranked = [
        (-sign * trial.val[split], trial.val_loss.get(split, 0.0), index)
        for index, trial in enumerate(trials)
        if split in trial.val
    ]
    return min(ranked)[-1] if ranked else 0
