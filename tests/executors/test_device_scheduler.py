"""Which jobs run concurrently, as the order of their events shows."""

import signal
from dataclasses import replace
from unittest.mock import Mock

import psutil
import pytest

from hdsbench.executors.device_scheduler import DeviceScheduler
from hdsbench.executors.worker_pool import WorkerPool
from hdsbench.messages import CodeBundle, FitResult, Progress, ResourceRequest, WorkerSetup
from hdsbench.registry.plugin_files import PluginFile
from hdsbench.results.record import Failure
from hdsbench.worker.channel import Channel
from helpers.commands import FAULTY_PLUGIN, wait_until
from helpers.graph_factories import create_small_data
from helpers.training import create_job

SETUP = WorkerSetup("cpu", thread_count=2, memory_limit_bytes=None)


@pytest.fixture(scope="module")
def pool():
    yield (pool := WorkerPool(CodeBundle(PluginFile.read_all([FAULTY_PLUGIN]))))
    pool.stop()


@pytest.fixture
def no_preemption(monkeypatch):
    monkeypatch.setattr("hdsbench.executors.device_scheduler.PROFILE_PREEMPTION_SECONDS", 600)


def create_large_job():
    return create_job("gcn", create_small_data(nodes=3000, features=100, density=1))


@pytest.mark.usefixtures("no_preemption")
def test_only_single_core_fits_run_concurrently(pool):
    jobs = [create_job("gcn"), create_job("gat"), create_large_job(), create_job("mlp")]
    active, single_core, finished = set(), set(), []
    for index, event in DeviceScheduler(pool, SETUP).run_jobs(dict(enumerate(jobs))):
        active = active | {index} if isinstance(event, Progress) else active - {index}
        assert len(active) <= (SETUP.thread_count if active <= single_core else 1)
        if isinstance(event, ResourceRequest) and event.core_count == 1:
            single_core.add(index)
        if isinstance(event, FitResult):
            finished.append(index)
    assert single_core == {0, 1, 3}
    assert sorted(finished) == [0, 1, 2, 3]


@pytest.mark.usefixtures("no_preemption")
def test_large_fit_runs_after_pending_fits_without_a_restart(pool):
    jobs = {0: create_job("gcn"), 1: create_large_job()}
    events = list(DeviceScheduler(pool, SETUP).run_jobs(jobs))
    assert [index for index, event in events if isinstance(event, FitResult)] == [0, 1]
    assert events.count((1, Progress("load"))) == 1


def test_hanging_job_does_not_block_pending_fits(pool):
    jobs = {0: create_job("gcn"), 1: replace(create_job("mlp"), model="hangs")}
    outcomes = [
        (index, type(event))
        for index, event in DeviceScheduler(pool, SETUP, timeout_seconds=4).run_jobs(jobs)
        if not isinstance(event, Progress | ResourceRequest)
    ]
    assert outcomes == [(0, FitResult), (1, Failure)]


def test_killed_fork_server_is_replaced(pool):
    worker = pool.fork()
    server = worker.server.process
    pool.reap(worker)
    server.kill()
    server.wait()
    *_, (_, last_event) = DeviceScheduler(pool, SETUP).run_jobs({0: create_job("gcn")})
    assert isinstance(last_event, FitResult)


def test_reply_to_an_interrupted_request_is_discarded(pool, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Channel, "receive", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            pool.fork()
    worker = pool.fork()
    process = psutil.Process(worker.pid)
    assert not worker.has_exited_while_idle
    process.parent().kill()
    wait_until(lambda: worker.has_exited_while_idle)
    assert pool.reap(worker) == -signal.SIGKILL
