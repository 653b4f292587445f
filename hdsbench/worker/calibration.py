"""Times a fixed workload around each cost measurement, to detect changes in machine speed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import torch

from hdsbench.worker.job_monitor import JobMonitor

SAMPLE_COUNT = 5
_SCHEDSTAT_PATH = Path("/proc/thread-self/schedstat")


class CalibrationTimer:
    """For each timing, the workload's `seconds` and the fraction of time spent awaiting a CPU."""

    def __init__(self, monitor: JobMonitor) -> None:
        self._monitor = monitor
        self.seconds: dict[str, float] = {}
        self.cpu_wait_fractions: dict[str, float] = {}

    @contextmanager
    def calibrate(self, timing: str) -> Iterator[None]:
        seconds_before = self._time_workload()
        start, start_wait_seconds = time.perf_counter(), _read_cpu_wait_seconds()
        yield
        wait_seconds = _read_cpu_wait_seconds() - start_wait_seconds
        self.cpu_wait_fractions[timing] = round(wait_seconds / (time.perf_counter() - start), 3)
        self.seconds[timing] = (seconds_before + self._time_workload()) / 2

    def _time_workload(self) -> float:
        with torch.enable_grad():
            measure_seconds = self._monitor.measure_seconds
            return median(measure_seconds(self._run_workload) for _ in range(SAMPLE_COUNT))

    def _run_workload(self) -> None:
        """Stored timings are compared with new ones, so this must never change.

        Its variety of operations makes it as sensitive to cache contention as a model. It has no
        matrix product, which would wait for a second thread.
        """
        weight = torch.ones(8, 8, device=self._monitor.device, requires_grad=True)
        for _ in range(4):
            h = (weight * weight + 1).log().tanh().t().contiguous()
            h = torch.cat([h, h.exp()], 1)[:, ::2].clamp(0, 1).sqrt().mean(0)
            torch.where(h > 0, h, -h).sum().backward()


def _read_cpu_wait_seconds() -> float:
    return int(_SCHEDSTAT_PATH.read_text().split()[1]) / 1e9 if _SCHEDSTAT_PATH.exists() else 0.0
