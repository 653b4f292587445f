"""The estimator of models that implement `fit` and `predict` themselves."""

from dataclasses import replace
from statistics import median
from typing import Any

import torch
from pydantic_core import to_jsonable_python

from hdsbench.messages import FitResult, ResourceRequest, RunResult
from hdsbench.results.record import Cost, Engine
from hdsbench.training.engine import check_finite
from hdsbench.training.problem import TrainingProblem
from hdsbench.training.snapshot import Snapshot
from hdsbench.worker.calibration import CalibrationTimer
from hdsbench.worker.estimators.base import Estimator
from hdsbench.worker.job_monitor import JobMonitor
from hdsbench.worker.precompute_profiler import PrecomputeProfiler
from hdsbench.worker.profiling import get_feature_layout, measure_repeatedly, time_precomputation

ENGINE = Engine(name="fitted")


class FitPredictEstimator(Estimator):
    """A fit may be long, so run 0 is also the cost profile."""

    def __init__(
        self, problem: TrainingProblem, monitor: JobMonitor, precompute_profiler: PrecomputeProfiler
    ) -> None:
        super().__init__(problem, monitor, precompute_profiler)
        self._calibration = CalibrationTimer(monitor)
        self._model: Any = None
        self._results: list[RunResult] = []
        self._run_seconds: list[float] = []  # Without precomputation.
        self._profiled_cost: dict[str, Any] | None = None

    def profile(self) -> ResourceRequest:
        problem, monitor = self.problem, self.monitor
        check_finite(self._fit_run(0), 0)
        peak_bytes, nodes = monitor.finish_memory_profile(), problem.supervision[0].nodes
        with self._calibration.calibrate("precompute"):
            precompute_seconds = time_precomputation(self.precompute_profiler)
        with self._calibration.calibrate("inference"):
            inference_seconds = measure_repeatedly(
                lambda: self._model.predict(problem.graph, nodes), monitor
            )
        problem.isolation.check_arrays()
        self._profiled_cost = {
            "precompute_seconds": precompute_seconds,
            "inference_seconds": inference_seconds,
            "peak_memory_bytes": peak_bytes,
        }
        return ResourceRequest()

    def prepare_trials(self, has_job_for_each_core: bool) -> ResourceRequest:
        self.monitor.finish_memory_profile()
        return ResourceRequest()

    def fit(self) -> FitResult:
        monitor, runs = self.monitor, range(len(self.problem.seeds))
        if self._profiled_cost is None:
            seconds = monitor.measure_seconds(lambda: [self._fit_run(run) for run in runs])
            return FitResult(self._results, None, ENGINE, seconds)
        profiled_precompute_seconds = monitor.precompute_seconds
        with self._calibration.calibrate("run"):
            for run in runs[1:]:
                monitor.report_progress(run, 0)
                check_finite(self._fit_run(run), run)
        cost = Cost(
            **self._profiled_cost,
            run_seconds=self._run_seconds,
            yardstick_seconds=self._calibration.seconds,
            waiting_shares=self._calibration.cpu_wait_fractions,
            features=get_feature_layout(self.problem.graph),
        )
        later_precompute_seconds = monitor.precompute_seconds - profiled_precompute_seconds
        seconds = median(cost.precompute_seconds) + later_precompute_seconds + sum(cost.run_seconds)
        return FitResult(self._results, cost, ENGINE, seconds)

    def _fit_run(self, run: int) -> RunResult:
        problem, monitor = self.problem, self.monitor
        supervision = problem.supervision[run]
        if run and supervision.nodes is not problem.supervision[run - 1].nodes:
            problem.isolation.clear_results()
        problem.isolation.restore()
        # Runs on one split share these indices, and a model may shuffle them in place.
        supervision = replace(
            supervision,
            train=supervision.train.clone(),
            val=supervision.val.clone(),
            train_folds=[fold.clone() for fold in supervision.train_folds],
        )
        nodes_snapshot = Snapshot([("supervision.nodes", supervision.nodes)])
        start = monitor.read_clock_without_precomputation()
        self._model = problem.build(run)
        details = self._model.fit(problem.graph, supervision)
        logits = torch.as_tensor(self._model.predict(problem.graph, supervision.nodes))
        self._run_seconds.append(monitor.read_clock_without_precomputation() - start)
        problem.isolation.check_arrays(nodes_snapshot)
        problem.check_logits(logits, len(supervision.nodes), "predict", f"{problem.task.level}s")
        details = details if isinstance(details, dict) else {}
        details = to_jsonable_python(details, fallback=lambda array: array.tolist())
        result = RunResult(logits.detach().float().cpu().numpy().copy(), details=details)
        self._results.append(result)
        return result
