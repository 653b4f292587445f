"""The estimator of torch modules, which the engine trains by gradient descent."""

from collections.abc import Sequence
from functools import partial
from statistics import median

from hdsbench.graph.graph import Graph
from hdsbench.messages import FitResult, ResourceRequest, RunResult
from hdsbench.results.record import Cost
from hdsbench.training.engine import train_runs
from hdsbench.training.memory_errors import release_memory
from hdsbench.training.sizing import can_run_concurrently, needs_one_core
from hdsbench.training.trace import Trace, trace_epoch
from hdsbench.training.trial_grouping import partition_stackable_runs
from hdsbench.training.warm_up import create_warm_trainer
from hdsbench.worker.calibration import CalibrationTimer
from hdsbench.worker.estimators.base import Estimator
from hdsbench.worker.profiling import (
    get_feature_layout,
    measure_repeatedly,
    time_batch_precomputation,
    time_precomputation,
)


class GradientEstimator(Estimator):
    """The cost is that of one replica, run eagerly after a warm-up, for every model alike."""

    _trace: Trace
    _cost: Cost | None = None
    # The work before `fit` that a fit would need even without a profile.
    _setup_seconds = 0.0

    def profile(self) -> ResourceRequest:
        monitor, calibration = self.monitor, CalibrationTimer(self.monitor)
        start = monitor.read_clock_without_precomputation()
        trainer = create_warm_trainer(self.problem)
        setup_seconds = monitor.read_clock_without_precomputation() - start
        peak_bytes, graphs = monitor.finish_memory_profile(), trainer.loader.graphs
        with calibration.calibrate("epoch"):
            epoch_seconds = measure_repeatedly(trainer.run_epoch, monitor)
        with calibration.calibrate("inference"):
            inference_seconds = measure_repeatedly(partial(trainer.predict, graphs), monitor)
        start = monitor.read_clock()
        self._trace = trace_epoch(trainer)
        setup_seconds += monitor.read_clock() - start
        self.problem.isolation.check_arrays()
        # The trainer refers to precomputed values, which would otherwise be held twice.
        del trainer
        release_memory()
        with calibration.calibrate("precompute"):
            precompute_seconds = self._time_precomputation(graphs)
        self._cost = Cost(
            precompute_seconds=precompute_seconds,
            epoch_seconds=epoch_seconds,
            inference_seconds=inference_seconds,
            yardstick_seconds=calibration.seconds,
            waiting_shares=calibration.cpu_wait_fractions,
            peak_memory_bytes=peak_bytes,
            parameters=self._trace.parameter_count,
            epoch_flops=self._trace.flops,
            features=get_feature_layout(graphs[0]),
        )
        if self.problem.loader_class.is_full_batch:  # Mini-batches reuse nothing of the profile.
            self._setup_seconds = setup_seconds + median(precompute_seconds)
        else:
            self._setup_seconds = monitor.transform_seconds
        core_count = 1 if needs_one_core(self.problem, self._trace) else None
        return ResourceRequest(core_count, estimated_cost=median(epoch_seconds))

    def _time_precomputation(self, graphs: Sequence[Graph]) -> list[float]:
        if self.problem.loader_class.is_full_batch:
            return time_precomputation(self.precompute_profiler)
        return time_batch_precomputation(graphs, self.monitor)

    def prepare_trials(self, has_job_for_each_core: bool) -> ResourceRequest:
        problem, start = self.problem, self.monitor.read_clock()
        # The trials of a job differ only in rates, so one trace describes them all.
        self._trace = trace = trace_epoch(create_warm_trainer(problem))
        self.monitor.finish_memory_profile()
        self._setup_seconds = self.monitor.read_clock() - start
        uses_one_core = needs_one_core(problem, trace) or (
            has_job_for_each_core and can_run_concurrently(problem, trace)
        )
        return ResourceRequest(
            1 if uses_one_core else None, trace.element_count * len(problem.seeds)
        )

    def fit(self) -> FitResult:
        monitor, start = self.monitor, self.monitor.read_clock()
        results: dict[int, RunResult] = {}
        for runs, subproblem in partition_stackable_runs(self.problem):
            subproblem_results, engine = train_runs(
                subproblem, self._trace, monitor.meter.get_budget_bytes(), monitor.report_progress
            )
            results.update(zip(runs, subproblem_results, strict=True))
        seconds = self._setup_seconds + monitor.read_clock() - start
        return FitResult([results[run] for run in sorted(results)], self._cost, engine, seconds)
