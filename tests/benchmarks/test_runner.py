"""The runner's overhead, which is the time outside profiles and fits, and its concurrent fits."""

import time
from functools import partial

import pytest

import hdsbench
from hdsbench.executors.device_scheduler import DeviceScheduler
from hdsbench.messages import FitResult, Progress
from hdsbench.results.record import Failure
from hdsbench.runner.api import run_benchmark_on_executor, start_executor
from hdsbench.runner.request import RunRequest

pytestmark = [pytest.mark.bench, pytest.mark.scheduling]


@pytest.fixture
def busy_intervals(monkeypatch):
    """The (start, end) times in which a worker was profiling or fitting, for completed jobs."""
    run_jobs, completed_intervals = DeviceScheduler.run_jobs, []

    def run_and_time_jobs(scheduler, jobs):
        intervals, start_times = {}, {}
        for index, event in run_jobs(scheduler, jobs):
            now = time.perf_counter()
            if event == Progress("load"):  # Work before a restart counts as overhead.
                intervals[index], start_times[index] = [], None
            elif isinstance(event, Progress):
                start_times[index] = start_times[index] or (None if event.accesses else now)
            else:
                intervals[index].append((start_times[index], now))
                start_times[index] = None
            if isinstance(event, FitResult | Failure):
                completed_intervals.extend(intervals[index])
            yield index, event

    monkeypatch.setattr(DeviceScheduler, "run_jobs", run_and_time_jobs)
    return completed_intervals


def compute_union_length(intervals):
    length, last_end = 0, 0
    for start, end in sorted(intervals):
        length += max(end - max(start, last_end), 0)
        last_end = max(last_end, end)
    return length


def test_overhead_on_webkb(
    benchmark, report_row, real_data, device, busy_intervals, mark_gpu_target, request, tmp_path
):
    create_request = partial(RunRequest.from_options, quiet=True)
    run_request = create_request(
        models="all", datasets="webkb", out=tmp_path, device=device, data_dir=real_data("webkb")
    )
    warm_up_request = create_request(models="mlp", datasets="karate", out=tmp_path / "warm-up")
    with start_executor(run_request) as executor:
        run_benchmark_on_executor(
            executor, warm_up_request
        )  # Completes the imports of all processes.
        busy_intervals.clear()
        result = benchmark.pedantic(run_benchmark_on_executor, (executor, run_request))
    seconds = benchmark.stats["mean"]
    overhead_percent = 100 * (1 - compute_union_length(busy_intervals) / seconds)
    measurements = {"pairs": len(result.records), "s": seconds, "overhead %": overhead_percent}
    report_row("All models on WebKB, after imports", measurements)
    assert {record.status for record in result.records} == {"ok"}
    if device == "cpu":
        reason = "CPU target without a documented measurement: an overhead below 5%"
        request.applymarker(pytest.mark.xfail(strict=False, reason=reason))
        assert overhead_percent < 5
    else:
        mark_gpu_target("at most 30 s")
        assert seconds <= 30


def test_concurrent_fits(benchmark, report_row, real_data, request, tmp_path, monkeypatch):
    options = {"out": tmp_path, "device": "cpu", "data_dir": real_data("texas"), "force": True}
    models = "mlp,gcn,appnp,jknet,sc-gcn,hds-jk"
    run_pairs = partial(hdsbench.run, models, "texas,karate", **options)
    concurrent_table = benchmark.pedantic(run_pairs)
    concurrent_seconds = benchmark.stats["mean"]
    monkeypatch.setattr("hdsbench.executors.device_scheduler.MAX_PENDING_FITS", 1)
    start = time.perf_counter()
    sequential_table = run_pairs()
    sequential_seconds = time.perf_counter() - start
    measurements = {"concurrent s": concurrent_seconds, "sequential s": sequential_seconds}
    report_row("Twelve small pairs", measurements)
    assert list(concurrent_table["mean"]) == list(sequential_table["mean"])
    reason = "CPU target without a documented measurement: concurrent fits beat sequential ones"
    request.applymarker(pytest.mark.xfail(strict=False, reason=reason))
    assert concurrent_seconds < sequential_seconds
