"""Runs jobs in worker processes on one device, and turns crashes and timeouts into failures."""

import math
import selectors
import shutil
import signal
import time
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hdsbench.executors.output_forwarder import OutputForwarder
from hdsbench.executors.worker_pool import Worker, WorkerPool
from hdsbench.messages import (
    FitResult,
    Job,
    PrecomputeCacheConfig,
    Progress,
    ResourceGrant,
    ResourceRequest,
    WorkerSetup,
)
from hdsbench.results.record import Failure
from hdsbench.worker.channel import DISCONNECT_ERRORS

Event = Progress | ResourceRequest | FitResult | Failure

MAX_PENDING_FITS = 16
# A profile that delays pending fits for longer than this is killed, and restarted after them.
PROFILE_PREEMPTION_SECONDS = 2.0


class WorkerKilledFailure(Failure):
    """Another process killed the worker. The job may not be the cause, so it can be retried."""


@dataclass(eq=False)
class _ActiveJob:
    """A job that has a worker. `used_seconds` excludes the time that it waits for its fit."""

    index: int
    worker: Worker
    timeout_seconds: float
    used_seconds: float = 0.0
    phase: str = "load"
    request: ResourceRequest = field(default_factory=ResourceRequest)

    @property
    def can_share_device(self) -> bool:
        return self.request.core_count == 1

    @property
    def remaining_seconds(self) -> float:
        return self.timeout_seconds - self.used_seconds

    def send_messages(self, *messages: object) -> None:
        # A dead worker is detected when its reply is read.
        with suppress(ConnectionError):
            for message in messages:
                self.worker.channel.send(message)


class DeviceScheduler:
    """Gives each job exclusive use of the device, at least until its cost has been profiled.

    Single-core fits are then deferred, and run concurrently. On a CPU every job gets a new worker.
    On a GPU, where starting a worker costs more than a small fit, the worker is reused until a job
    fails or the engine falls back, either of which may leave CUDA in an invalid state.
    """

    def __init__(
        self, pool: WorkerPool, setup: WorkerSetup, timeout_seconds: float | None = None
    ) -> None:
        self._pool, self._setup = pool, setup
        self._timeout_seconds = timeout_seconds or math.inf
        self._cache_directory = pool.cache_directory / uuid.uuid4().hex
        self._idle_worker: Worker | None = None

    def run_jobs(self, jobs: Mapping[int, Job]) -> Iterator[tuple[int, Event]]:
        """Yield (index, event) pairs. Each job's last event is a `FitResult` or a `Failure`."""
        queued = dict(jobs)
        while queued:
            pending = yield from self._profile_jobs(queued)
            yield from self._fit_jobs([job for job in pending if job.can_share_device])
            yield from self._fit_jobs([job for job in pending if not job.can_share_device])
        shutil.rmtree(self._cache_directory, ignore_errors=True)

    def stop_idle_worker(self) -> None:
        """Stop the worker that was kept for reuse, which releases its device memory."""
        if self._idle_worker:
            self._pool.reap(self._idle_worker)
        self._idle_worker = None

    def _profile_jobs(
        self, queued: dict[int, Job]
    ) -> Generator[tuple[int, Event], None, list[_ActiveJob]]:
        """Pop and profile jobs up to the first that needs the whole device. Return those to fit."""
        pending: list[_ActiveJob] = []
        while queued and len(pending) < MAX_PENDING_FITS:
            index, job = next(iter(queued.items()))
            timeout_seconds = self._timeout_seconds * job.trial_count
            active = _ActiveJob(index, self._acquire_worker(), timeout_seconds)
            cache_config = PrecomputeCacheConfig(self._cache_directory, is_writable=len(queued) > 1)
            active.send_messages(self._setup, cache_config, job)
            preemption_seconds = PROFILE_PREEMPTION_SECONDS if pending else math.inf
            event: Event = Progress(active.phase)
            while isinstance(event, Progress):
                yield index, event
                received = self._wait_for_event([active], preemption_seconds - active.used_seconds)
                if not received:
                    self._pool.reap(active.worker)
                    return pending
                _, event = received
            del queued[index]
            if isinstance(event, ResourceRequest):
                active.request = event
                pending.append(active)
            yield index, event
            if pending and not pending[-1].can_share_device:
                break
        return pending

    def _fit_jobs(self, pending: list[_ActiveJob]) -> Iterator[tuple[int, Event]]:
        # Start the longest jobs first, so that the cores finish at about the same time.
        pending = sorted(pending, key=lambda job: job.request.estimated_cost)
        running: list[_ActiveJob] = []
        while pending or running:
            while pending and len(running) < self._setup.thread_count:
                running.append(pending.pop())
                running[-1].send_messages(ResourceGrant())
            if received := self._wait_for_event(running, math.inf):
                job, event = received
                if not isinstance(event, Progress):
                    running.remove(job)
                yield job.index, event

    def _wait_for_event(
        self, running: Sequence[_ActiveJob], timeout_seconds: float
    ) -> tuple[_ActiveJob, Event] | None:
        """Return the next event of a running job, or None if none comes in `timeout_seconds`."""
        expiring = min(running, key=lambda job: job.remaining_seconds)
        remaining_seconds = expiring.remaining_seconds
        job = _wait_for_readable(running, min(remaining_seconds, timeout_seconds))
        if job is None and remaining_seconds <= timeout_seconds:
            self._pool.reap(expiring.worker)
            reason = f"stopped in {expiring.phase} after {expiring.timeout_seconds:g} s"
            return expiring, Failure(status="timeout", reason=reason, phase=expiring.phase)
        if job is None:
            return None
        try:
            event = job.worker.channel.receive()
        except DISCONNECT_ERRORS:
            return job, _create_crash_failure(self._pool.reap(job.worker), job.phase)
        if isinstance(event, Progress):
            job.phase = event.phase
        elif isinstance(event, FitResult) and self._can_reuse_worker(event):
            job.worker.output.flush_job_output()
            self._idle_worker = job.worker
        elif isinstance(event, FitResult | Failure):
            self._pool.reap(job.worker)
        return job, event

    def _can_reuse_worker(self, fit: FitResult) -> bool:
        return self._setup.device != "cpu" and not fit.engine.fallbacks and not fit.has_read_files

    def _acquire_worker(self) -> Worker:
        if self._idle_worker and self._idle_worker.has_exited_while_idle:
            self.stop_idle_worker()
        worker, self._idle_worker = self._idle_worker, None
        return worker or self._pool.fork()


def _wait_for_readable(running: Sequence[_ActiveJob], timeout_seconds: float) -> _ActiveJob | None:
    """Return a job whose channel is readable. Forward the workers' output while waiting."""
    start, ready_job = time.monotonic(), None
    deadline = start + timeout_seconds
    with selectors.DefaultSelector() as selector:
        for job in running:
            selector.register(job.worker.channel.socket, selectors.EVENT_READ, job)
            selector.register(job.worker.output, selectors.EVENT_READ, job)
        while not ready_job and (remaining_seconds := deadline - time.monotonic()) > 0:
            for key, _ in selector.select(None if deadline == math.inf else remaining_seconds):
                if not isinstance(output := key.fileobj, OutputForwarder):
                    ready_job = ready_job or key.data
                    continue
                output.forward_chunk()
                if not output.is_open:
                    selector.unregister(output)
    for job in running:
        job.used_seconds += time.monotonic() - start
    return ready_job


def _create_crash_failure(exit_code: int, phase: str) -> Failure:
    if exit_code == -signal.SIGKILL:
        reason = f"the worker was killed in {phase}, as the system does when memory runs out"
        return WorkerKilledFailure(status="oom", reason=reason, phase=phase)
    signal_names = {-number: number.name for number in signal.Signals}
    cause = signal_names.get(exit_code, f"exit code {exit_code}")
    failure_class = WorkerKilledFailure if exit_code == -signal.SIGTERM else Failure
    return failure_class(status="error", reason=f"the worker crashed with {cause}", phase=phase)
