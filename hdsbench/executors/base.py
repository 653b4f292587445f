"""The `Executor` protocol, and the loop that dispatches jobs to an executor."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from hdsbench.messages import Environment, FitResult, Job, Progress, ResourceRequest
from hdsbench.results.record import Failure


class CompletedJob(NamedTuple):
    """A job's result or failure, and the environment of the device that ran it."""

    outcome: FitResult | Failure
    environment: Environment


@dataclass(frozen=True, eq=False)
class JobGroup:
    """Independent jobs on one dataset. They all have the same `graph_arrays`.

    Attributes:
        jobs: The jobs by index.
        on_end: Called by `dispatch_jobs`, once for each job, with its index and its result.
        on_progress: Called by the executor, from any thread, with a job's index and each of its
            intermediate events. `Progress.accesses` reaches the job's record only through it.
    """

    jobs: Mapping[int, Job]
    on_end: Callable[[int, CompletedJob], None]
    on_progress: Callable[[int, Progress | ResourceRequest], None] = lambda index, progress: None


# A sequence of dependent groups. It is advanced only after all jobs of the last group have ended.
JobGenerator = Iterator[JobGroup]


class Executor(Protocol):
    """Runs jobs on a set of devices. The driver calls all methods from one thread.

    An implementation decides which device gets a job, and runs it there with a `DeviceScheduler`,
    which isolates the job in a worker process and enforces the limits.
    """

    def get_environments(self) -> list[Environment]:
        """Return the hardware and library versions of each device.

        The driver calls this before the first `submit`, and may call it again. It reuses a stored
        record only if the record matches one of these environments.

        Raises:
            UsageError: The requested devices are not available.
        """

    def has_capacity(self) -> bool:
        """Return whether a device would be idle unless another group is submitted.

        While this is false, the driver loads no further dataset. It does not limit `submit`.
        """

    def submit(self, group: JobGroup) -> None:
        """Start or queue the jobs of a non-empty `group`, without waiting for them."""

    def wait_for_result(self) -> tuple[JobGroup, int, CompletedJob]:
        """Block until a submitted job ends, and return its group, its index and its result.

        Each job is returned exactly once, in any order. A job that raises, crashes or exceeds a
        limit is returned with a `Failure`. The driver calls this only while a job is outstanding.
        """

    def close(self) -> None:
        """Stop all jobs and release the workers. Also called after an error or an interrupt."""


def dispatch_jobs(generators: Iterator[JobGenerator], executor: Executor) -> None:
    """Run all jobs of `generators`.

    A generator loads its dataset when it starts, so the next one starts only when `executor` has
    capacity.
    """
    active_generators: dict[JobGroup, JobGenerator] = {}
    unfinished_counts: Counter[JobGroup] = Counter()

    def submit_next_group(generator: JobGenerator) -> None:
        if group := next((group for group in generator if group.jobs), None):
            active_generators[group], unfinished_counts[group] = generator, len(group.jobs)
            executor.submit(group)

    def handle_next_result() -> None:
        group, index, result = executor.wait_for_result()
        group.on_end(index, result)
        unfinished_counts[group] -= 1
        if not unfinished_counts[group]:
            del unfinished_counts[group]
            submit_next_group(active_generators.pop(group))

    for generator in generators:
        submit_next_group(generator)
        while active_generators and not executor.has_capacity():
            handle_next_result()
    while active_generators:
        handle_next_result()
