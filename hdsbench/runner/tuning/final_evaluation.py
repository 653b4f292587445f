"""The scored runs of a tuned pair, each with the settings that were selected on its split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from hdsbench.executors.base import CompletedJob, JobGroup
from hdsbench.messages import Environment, FitResult, Job, RunResult
from hdsbench.results.record import Failure, Record, Trial
from hdsbench.runner.plan import ModelConfig, PreparedDataset
from hdsbench.runner.tuning.search import select_best_trial


class FinalEvaluation:
    """Runs each split as a separate job.

    In a shared stack, the settings selected on one split would affect the floating-point rounding
    of the others.
    """

    def __init__(self, prepared: PreparedDataset, trials: Sequence[Trial], sign: int) -> None:
        self._trials = trials
        runs_by_split = defaultdict(list)
        for run, planned in enumerate(prepared.runs):
            runs_by_split[planned.split_name].append(run)
        self._runs_by_job = list(runs_by_split.values())
        self._trial_by_job = [select_best_trial(trials, split, sign) for split in runs_by_split]
        self._completed_jobs: dict[int, CompletedJob] = {}

    def create_job_group(self, model_config: ModelConfig, base_job: Job) -> JobGroup:
        jobs = {}
        for index, runs in enumerate(self._runs_by_job):
            trial = self._trials[self._trial_by_job[index]]
            settings = model_config.model.resolve(trial.settings, base_job.task.level)
            run_labels = [base_job.runs[run] for run in runs]
            jobs[index] = replace(base_job, settings=settings, runs=run_labels)
        return JobGroup(jobs, self._completed_jobs.__setitem__)

    def merge_results(self) -> CompletedJob:
        """Return the first failure, or all runs with the cost and environment of the median job."""
        fits: list[tuple[FitResult, Environment]] = []
        results_by_run: dict[int, RunResult] = {}
        for index, runs in enumerate(self._runs_by_job):
            outcome, environment = self._completed_jobs[index]
            if isinstance(outcome, Failure):
                return self._completed_jobs[index]
            fits.append((outcome, environment))
            results_by_run.update(zip(runs, outcome.run_results, strict=True))
        median, environment = sorted(fits, key=lambda fit: _get_cost_sort_key(fit[0]))[
            len(fits) // 2
        ]
        run_results = [results_by_run[run] for run in sorted(results_by_run)]
        seconds = sum(fit.seconds for fit, _ in fits)
        return CompletedJob(replace(median, run_results=run_results, seconds=seconds), environment)

    def annotate_record(self, record: Record) -> Record:
        """Add the trials, and each run's selected trial, settings and hardware."""
        runs = list(record.runs)
        if runs:
            for index, job_runs in enumerate(self._runs_by_job):
                hardware = self._completed_jobs[index].environment.hardware.identity
                trial_index = self._trial_by_job[index]
                changes = {
                    "trial": trial_index,
                    "settings": self._trials[trial_index].settings,
                    "hardware": None if hardware == record.hardware.identity else hardware,
                }
                for run in job_runs:
                    runs[run] = runs[run].model_copy(update=changes)
        return record.model_copy(update={"runs": runs, "trials": list(self._trials)})


def _get_cost_sort_key(fit: FitResult) -> float:
    return (fit.cost and fit.cost.epoch_flops) or fit.seconds
