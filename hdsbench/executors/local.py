"""The local executor, which has a `DeviceScheduler` for each GPU, or one for the CPU."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property

from hdsbench.executors.base import CompletedJob, JobGroup
from hdsbench.executors.device_scheduler import DeviceScheduler, Event
from hdsbench.executors.worker_pool import WorkerPool
from hdsbench.messages import CodeBundle, Environment, FitResult, Job, WorkerSetup
from hdsbench.results.record import Failure, Limits

MAX_DEVICES = 256


@dataclass
class _Assignment:
    """The jobs of a group that one scheduler runs."""

    scheduler: DeviceScheduler
    group: JobGroup
    events: Iterator[tuple[int, Event]]
    unfinished_count: int

    def wait_for_outcome(self) -> tuple[int, FitResult | Failure]:
        index, event = next(self.events)
        while not isinstance(event, FitResult | Failure):
            self.group.on_progress(index, event)
            index, event = next(self.events)
        self.unfinished_count -= 1
        if not self.unfinished_count:
            next(self.events, None)  # Lets the scheduler delete its cache directory.
        return index, event


class LocalExecutor:
    """Runs jobs on local devices, with one monitor thread per busy `DeviceScheduler`.

    The threads enforce timeouts while the main thread loads a dataset. A scheduler pauses after
    each job until the driver calls again, so that scoring does not overlap with profiling.
    """

    def __init__(self, code: CodeBundle, device: str, limits: Limits) -> None:
        self._device, self._limits = device, limits
        self._pool = WorkerPool(code)
        self._threads = ThreadPoolExecutor(MAX_DEVICES, "hdsbench-scheduler")
        self._queue: deque[tuple[JobGroup, dict[int, Job]]] = deque()
        self._running: dict[Future[tuple[int, FitResult | Failure]], _Assignment] = {}
        self._paused: list[_Assignment] = []

    @cached_property
    def _schedulers(self) -> dict[DeviceScheduler, Environment]:
        # Imported late, so that the driver and the fork server import torch concurrently.
        import torch

        from hdsbench.worker.devices import choose_devices, get_environment

        devices = choose_devices(self._device, self._limits)
        thread_count = max(torch.get_num_threads() // len(devices), 1)
        schedulers = {}
        for device in devices:
            setup = WorkerSetup(device, thread_count, self._limits.memory_bytes)
            scheduler = DeviceScheduler(self._pool, setup, self._limits.timeout_seconds)
            schedulers[scheduler] = get_environment(setup)
        return schedulers

    def get_environments(self) -> list[Environment]:
        return list(self._schedulers.values())

    def has_capacity(self) -> bool:
        return len(self._get_idle_schedulers()) > len(self._queue)

    def submit(self, group: JobGroup) -> None:
        if len(self._schedulers) == 1:  # Jobs of one assignment share their precomputations.
            self._queue.append((group, dict(group.jobs)))
        else:
            self._queue.extend((group, {index: job}) for index, job in group.jobs.items())
        self._schedule_jobs()

    def wait_for_result(self) -> tuple[JobGroup, int, CompletedJob]:
        self._schedule_jobs()
        future = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
        assignment = self._running.pop(future)
        index, outcome = future.result()
        if assignment.unfinished_count:
            self._paused.append(assignment)
        environment = self._schedulers[assignment.scheduler]
        return assignment.group, index, CompletedJob(outcome, environment)

    def close(self) -> None:
        self._pool.interrupt()
        self._threads.shutdown()
        self._pool.stop()

    def _get_idle_schedulers(self) -> list[DeviceScheduler]:
        busy = {assignment.scheduler for assignment in (*self._running.values(), *self._paused)}
        return [scheduler for scheduler in self._schedulers if scheduler not in busy]

    def _schedule_jobs(self) -> None:
        """Assign queued jobs to the idle schedulers, and resume the paused ones."""
        for scheduler in self._get_idle_schedulers()[: len(self._queue)]:
            group, jobs = self._queue.popleft()
            self._paused.append(_Assignment(scheduler, group, scheduler.run_jobs(jobs), len(jobs)))
        while self._paused:
            assignment = self._paused.pop()
            self._running[self._threads.submit(assignment.wait_for_outcome)] = assignment
