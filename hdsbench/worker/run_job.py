"""One job inside a worker: load the graph, profile the model, and fit all runs."""

from hdsbench.messages import FitResult, Job, PrecomputeCacheConfig
from hdsbench.registry.registry import Registry
from hdsbench.training.problem import TrainingProblem
from hdsbench.worker.estimators.fit_predict import FitPredictEstimator
from hdsbench.worker.estimators.gradient import GradientEstimator
from hdsbench.worker.job_monitor import JobMonitor
from hdsbench.worker.precompute_cache import PrecomputeCache
from hdsbench.worker.precompute_profiler import PrecomputeProfiler


def run_job(
    job: Job, cache_config: PrecomputeCacheConfig, registry: Registry, monitor: JobMonitor
) -> FitResult:
    problem = TrainingProblem.from_job(
        job,
        registry.models.get(job.model),
        registry.metrics.get(job.metric),
        monitor.device,
        monitor.track_transform,
    )
    model, isolation = problem.model, problem.isolation
    graph_key = f"{job.fingerprint}, normalised: {problem.row_normalization}"
    if model.transform:
        graph_key += f", transformed by: {job.model}"
    cache = PrecomputeCache(cache_config.directory, graph_key, cache_config.is_writable)
    profiler = PrecomputeProfiler(problem.graph.precomputations, isolation, monitor, cache)
    estimator_class = FitPredictEstimator if model.uses_fit_predict else GradientEstimator
    estimator = estimator_class(problem, monitor, profiler)
    modules = [(module.__name__, module) for module in registry.user_modules]
    with isolation.track_code([(model.name, model.build), ("loss", model.loss), *modules]):
        monitor.enter_phase("profile")
        if job.run_overrides:
            request = estimator.prepare_trials(job.has_job_for_each_core)
        else:
            request = estimator.profile()
        profiler.publish_entries()
        monitor.wait_to_fit(request)
        return estimator.fit()
