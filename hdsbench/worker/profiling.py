"""The timing measurements of a cost profile."""

from collections.abc import Callable, Sequence

from hdsbench.graph.graph import Graph, reads_sparse_features
from hdsbench.worker.job_monitor import JobMonitor
from hdsbench.worker.precompute_profiler import PrecomputeProfiler

# A short call gets more samples, up to MAX_SAMPLES or a total of BUDGET_SECONDS.
MIN_SAMPLES, MAX_SAMPLES, BUDGET_SECONDS = 5, 15, 0.03
PRECOMPUTE_SAMPLES = 3
# Start-up costs and jitter are negligible in a call this long, so it gets fewer samples.
LONG_CALL_SECONDS = 1.0


def time_precomputation(precompute_profiler: PrecomputeProfiler) -> list[float]:
    """Return timings of all precomputations so far, repeated now that the process is warm."""
    if precompute_profiler.seconds > LONG_CALL_SECONDS:
        return [precompute_profiler.seconds]
    return [precompute_profiler.remeasure_seconds() for _ in range(PRECOMPUTE_SAMPLES)]


def time_batch_precomputation(batches: Sequence[Graph], monitor: JobMonitor) -> list[float]:
    def recompute_all() -> None:
        for batch in batches:
            batch.precomputations.recompute(retained_keys=())

    samples = [monitor.measure_seconds(recompute_all)]
    while samples[0] < LONG_CALL_SECONDS and len(samples) < PRECOMPUTE_SAMPLES:
        samples.append(monitor.measure_seconds(recompute_all))
    return [monitor.transform_seconds + seconds for seconds in samples]


def measure_repeatedly(function: Callable[[], object], monitor: JobMonitor) -> list[float]:
    """Return the seconds of several calls of `function`, after a warm-up."""
    # A newly forked process takes several calls to page in its code and fill its heap.
    is_long = _collect_samples(function, monitor, min_count=1)[-1] >= LONG_CALL_SECONDS
    return _collect_samples(function, monitor, min_count=2 if is_long else MIN_SAMPLES)


def _collect_samples(
    function: Callable[[], object], monitor: JobMonitor, min_count: int
) -> list[float]:
    samples: list[float] = []
    while len(samples) < (MAX_SAMPLES if sum(samples) < BUDGET_SECONDS else min_count):
        samples.append(monitor.measure_seconds(function))
    return samples


def get_feature_layout(graph: Graph) -> str:
    return "sparse" if reads_sparse_features(graph) else "dense"
