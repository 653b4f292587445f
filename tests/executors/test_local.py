"""The local executor on several devices. Two CPU schedulers simulate two GPUs."""

from itertools import combinations, count, cycle
from typing import NamedTuple

import pandas as pd
import pytest
import torch

import hdsbench
from hdsbench.executors.base import CompletedJob, JobGroup, dispatch_jobs
from hdsbench.executors.device_scheduler import DeviceScheduler
from hdsbench.messages import FitResult
from hdsbench.results.record import Failure, Limits
from hdsbench.results.store import Store
from hdsbench.worker import devices
from helpers.commands import FAULTY_PLUGIN

SHORT_RUN_OPTIONS = {"runs": 2, "epochs": 5, "quiet": True, "plugins": FAULTY_PLUGIN}
SCORE_COLUMNS = ["model", "dataset", "status", "mean", "val_mean", "settings"]


class JobInterval(NamedTuple):
    """A job's first and last event, on a logical clock that all schedulers share."""

    scheduler: DeviceScheduler
    start: int
    end: int


@pytest.fixture
def two_devices(monkeypatch):
    """Two CPU devices whose hardware has different names."""
    names, get_hardware = cycle(["first", "second"]), devices.get_hardware
    monkeypatch.setattr(devices, "choose_devices", lambda *_: ["cpu", "cpu"])
    monkeypatch.setattr(
        devices,
        "get_hardware",
        lambda *arguments: get_hardware(*arguments).model_copy(update={"name": next(names)}),
    )


@pytest.fixture
def job_intervals(monkeypatch):
    run_jobs, intervals, clock = DeviceScheduler.run_jobs, [], count()

    def run_and_record_jobs(scheduler, jobs):
        starts = {}
        for index, event in run_jobs(scheduler, jobs):
            starts.setdefault(index, next(clock))
            if isinstance(event, FitResult | Failure):
                intervals.append(JobInterval(scheduler, starts[index], next(clock)))
            yield index, event

    monkeypatch.setattr(DeviceScheduler, "run_jobs", run_and_record_jobs)
    return intervals


@pytest.mark.parametrize("tune", [0, 2], ids=["untuned", "tuned"])
def test_devices_run_one_job_each_and_records_are_reused(tune, job_intervals, request, tmp_path):
    arguments = ["gcn", "karate,synthetic-homophilous,synthetic-graphs"]
    options = SHORT_RUN_OPTIONS | {"tune": tune, "device": "cpu"}
    expected = hdsbench.run(*arguments, out=tmp_path / "one-device", **options)
    request.getfixturevalue("two_devices")
    job_intervals.clear()

    actual = hdsbench.run(*arguments, out=tmp_path, **options)

    pd.testing.assert_frame_equal(actual[SCORE_COLUMNS], expected[SCORE_COLUMNS])
    overlaps = [
        (first, second)
        for first, second in combinations(job_intervals, 2)
        if first.start < second.end and second.start < first.end
    ]
    assert overlaps
    assert all(first.scheduler is not second.scheduler for first, second in overlaps)
    identities = set()
    for record in Store(tmp_path).records.values():
        identities |= {record.hardware.identity, *(run.hardware for run in record.runs)}
    names = {identity.partition(",")[0] for identity in identities if identity}
    assert names == {"first", "second"}
    job_intervals.clear()
    assert list(hdsbench.run(*arguments, out=tmp_path, **options).key) == list(actual.key)
    assert not job_intervals


@pytest.mark.usefixtures("two_devices")
def test_hanging_job_does_not_block_other_devices(tmp_path):
    options = SHORT_RUN_OPTIONS | {"out": tmp_path, "timeout": 5}
    table = hdsbench.run("hangs,tiny,segfaults", "karate", **options)
    assert list(table.status) == ["timeout", "ok", "error"]
    records = sorted(Store(tmp_path).records.values(), key=lambda record: record.created_at)
    assert records[-1].model.name == "hangs"


@pytest.mark.parametrize(
    ("requested", "expected"),
    [("auto", ["cuda:0", "cuda:1"]), (" CUDA", ["cuda:0", "cuda:1"]), ("cuda:1", ["cuda:1"])],
)
def test_all_visible_gpus_are_used_unless_one_is_named(requested, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert devices.choose_devices(requested, Limits()) == expected


def test_generator_starts_only_when_the_executor_has_capacity():
    log, running = [], []

    class TwoDeviceExecutor:
        def has_capacity(self):
            return len(running) < 2

        def submit(self, group):
            running.extend((group, index) for index in group.jobs)

        def wait_for_result(self):
            return *running.pop(0), CompletedJob(None, None)

    def generate_groups(name, *sizes):
        log.append(f"start {name}")
        for size in sizes:
            yield JobGroup(dict.fromkeys(range(size)), lambda index, result: log.append(name))

    generators = [generate_groups("a", 3), generate_groups("b", 0, 1, 1), generate_groups("c")]
    dispatch_jobs(iter(generators), TwoDeviceExecutor())
    assert log == ["start a", "a", "a", "start b", "a", "start c", "b", "b"]


@pytest.mark.gpu
def test_every_gpu_gets_jobs(job_intervals, tmp_path):
    if (gpu_count := torch.cuda.device_count()) < 2:
        pytest.skip("needs two GPUs")
    table = hdsbench.run("all", "digits", out=tmp_path, runs=3)
    assert set(table.status) == {"ok", "unsupported"}
    assert len({interval.scheduler for interval in job_intervals}) == gpu_count
