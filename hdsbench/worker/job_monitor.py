"""Tracks a job's phase, time and memory in the worker, and reports them to the driver."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce

import torch

from hdsbench.introspection.file_access import Accesses, AccessRecorder
from hdsbench.messages import Progress, ResourceRequest
from hdsbench.worker.channel import Channel
from hdsbench.worker.memory import MemoryMeter

REPORT_INTERVAL_SECONDS = 0.1


class JobMonitor:
    def __init__(self, device: torch.device, meter: MemoryMeter, channel: Channel) -> None:
        self.device, self.meter, self._channel = device, meter, channel
        self.phase = "load"
        self.precompute_seconds = self.transform_seconds = 0.0
        self._reported_at = 0.0
        self._is_memory_profiled = False
        self._pid, self.recorder = os.getpid(), AccessRecorder(self.report_accesses)

    def report_accesses(self, *earlier_accesses: Accesses) -> None:
        """Send what was imported and read so far, since the worker may be killed at any time."""
        # Threads and processes that a plugin starts must not write to the channel.
        if os.getpid() == self._pid and threading.current_thread() is threading.main_thread():
            modules = frozenset(name.partition(".")[0] for name in list(sys.modules))
            recorded = [*earlier_accesses, self.recorder.accesses]
            accesses = reduce(Accesses.merge, recorded, Accesses(modules))
            self._channel.send(Progress(self.phase, accesses=accesses))

    def enter_phase(self, phase: str) -> None:
        self.phase = phase
        self.meter.get_peak_bytes()  # Updates the meter's running maximum.
        self._channel.send(Progress(phase))

    def report_progress(self, finished_runs: int, epoch: int) -> None:
        if time.monotonic() > self._reported_at + REPORT_INTERVAL_SECONDS:
            self._reported_at = time.monotonic()
            self._channel.send(Progress(self.phase, finished_runs, epoch))

    def finish_memory_profile(self) -> int:
        """Return the job's peak memory in bytes, and switch the allocator to its fastest mode."""
        self._is_memory_profiled = True
        self.meter.set_allocator_mode("all")
        return self.meter.get_peak_bytes()

    def wait_to_fit(self, request: ResourceRequest) -> None:
        """Send `request` to the scheduler, and block until it is granted."""
        self._channel.send(request)
        self._channel.receive()
        if request.core_count:
            torch.set_num_threads(request.core_count)
        self.enter_phase("fit")

    def read_clock(self) -> float:
        """Return the time in seconds, after all queued GPU kernels have finished."""
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def read_clock_without_precomputation(self) -> float:
        return self.read_clock() - self.precompute_seconds

    def measure_seconds(self, function: Callable[[], object]) -> float:
        start = self.read_clock()
        function()
        return self.read_clock() - start

    @contextmanager
    def track_transform(self) -> Iterator[None]:
        """Time the model's transform, which is a precomputation that is not repeated."""
        with self.track_precomputation():
            start = self.read_clock()
            yield
            self.transform_seconds = self.read_clock() - start

    @contextmanager
    def track_precomputation(self) -> Iterator[None]:
        """Time the block. After an exception the phase stays "precompute", for the record."""
        previous_phase = self.phase
        self.enter_phase("precompute")
        # A long precomputation is timed only once, and page faults would triple its time.
        self.meter.set_allocator_mode("all" if self._is_memory_profiled else "small")
        start = self.read_clock()
        yield
        self.precompute_seconds += self.read_clock() - start
        self.enter_phase(previous_phase)
        self.meter.set_allocator_mode("all" if self._is_memory_profiled else "none")
