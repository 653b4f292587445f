"""The functions that run as Ray tasks, each on the device that Ray assigns to it."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version

import psutil
import ray

from hdsbench.data.datasets import GraphArrays
from hdsbench.errors import UsageError, format_exception_summary
from hdsbench.executors.device_scheduler import DeviceScheduler, Event
from hdsbench.executors.worker_pool import WorkerPool
from hdsbench.introspection.source_digest import digest_package
from hdsbench.messages import CodeBundle, Environment, HostInfo, HostInfoRequest, Job, WorkerSetup
from hdsbench.results.record import Failure, Limits


@dataclass(frozen=True)
class ClusterSessionConfig:
    """The configuration of all tasks of one command. `hdsbench_digest` is the driver's."""

    session_id: str
    code: CodeBundle
    hdsbench_digest: str | None
    limits: Limits
    uses_gpus: bool


class IncompatibleNodeFailure(Failure):
    """This node cannot run the job, but another node may be able to."""


class UnusableGpuError(RuntimeError):
    """Ray assigned a GPU that `torch.cuda` cannot use."""


class _NodeContext:
    """State that a Ray worker keeps between tasks, so that they share one fork server."""

    def __init__(self, config: ClusterSessionConfig) -> None:
        if digest_package("hdsbench") != config.hdsbench_digest:
            raise ImportError(f"hdsbench on {socket.gethostname()} differs from the driver's")
        self.config, self.pool = config, WorkerPool(config.code)
        node_id = ray.get_runtime_context().get_node_id()
        (resources,) = (node["Resources"] for node in ray.nodes() if node["NodeID"] == node_id)
        core_count = min(resources.get("CPU", 0), psutil.cpu_count(logical=False) or 1)
        if config.uses_gpus:
            core_count //= resources["GPU"]
        self._thread_count = max(int(core_count), 1)
        self.get_node_info = cache(self._request_node_info)

    @property
    def setup(self) -> WorkerSetup:
        limit_bytes = self.config.limits.memory_bytes
        if not self.config.uses_gpus:
            return WorkerSetup("cpu", self._thread_count, limit_bytes)
        # The environment variable that Ray sets depends on the vendor, and Apple's GPU has none.
        gpu_ids = ",".join(map(str, ray.get_gpu_ids()))
        return WorkerSetup("cuda:0", self._thread_count, limit_bytes, gpu_ids)

    def _request_node_info(self, setup: WorkerSetup) -> HostInfo:
        worker = self.pool.fork()
        worker.channel.send(HostInfoRequest(setup))
        response = worker.channel.receive()
        self.pool.reap(worker)
        if not isinstance(response, Exception):
            return response
        if self.config.uses_gpus:
            raise UnusableGpuError(_format_gpu_error(response, setup.device)) from response
        raise response


def _format_gpu_error(error: Exception, device: str) -> str:
    reason = format_exception_summary(error)
    if isinstance(error, UsageError):  # `device` is the worker's, not the user's --device.
        reason = str(error).removeprefix(f"--device {device}: ").partition(" Valid: ")[0]
    return f"On {socket.gethostname()}, with torch {version('torch')}: {reason}"


# At most one element: the context of the command whose task this process ran last.
_cached_contexts: list[_NodeContext] = []


@contextmanager
def _acquire_context(config: ClusterSessionConfig) -> Iterator[_NodeContext]:
    if _cached_contexts and _cached_contexts[0].config.session_id != config.session_id:
        _cached_contexts.pop().pool.stop()
    if not _cached_contexts:
        _cached_contexts.append(_NodeContext(config))
    try:
        yield _cached_contexts[0]
    except BaseException:  # Includes a cancellation, which must stop the workers too.
        _cached_contexts.pop().pool.stop()
        raise


def query_node(config: ClusterSessionConfig) -> Environment:
    with _acquire_context(config) as context:
        return context.get_node_info(context.setup).environment


def run_jobs(
    config: ClusterSessionConfig, graph_arrays: GraphArrays, jobs: Mapping[int, Job]
) -> Iterator[str | tuple[int, Event, Environment]]:
    """Yield the node's id, then (index, event, environment) for each event of `jobs`.

    `graph_arrays` is passed separately from `jobs`, so that Ray transfers it only once.
    """
    yield ray.get_runtime_context().get_node_id()
    with _acquire_context(config) as context:
        node_info = context.get_node_info(context.setup)
        scheduler = DeviceScheduler(context.pool, context.setup, config.limits.timeout_seconds)
        graph_arrays = deepcopy(graph_arrays)  # Ray's arrays are read-only.
        runnable_jobs = {}
        for index, job in jobs.items():
            if reason := _find_source_mismatch(job, node_info):
                failure = IncompatibleNodeFailure(status="error", reason=reason, phase="load")
                yield index, failure, node_info.environment
            else:
                runnable_jobs[index] = replace(deepcopy(job), graph_arrays=graph_arrays)
        for index, event in scheduler.run_jobs(runnable_jobs):
            yield index, event, node_info.environment
        scheduler.stop_idle_worker()


def _find_source_mismatch(job: Job, node_info: HostInfo) -> str | None:
    """A record's key contains the driver's source digests, so the node must have the same code."""
    for name, source_digest in job.sources.items():
        if (name, source_digest) not in node_info.sources:
            is_registered = name in dict(node_info.sources)
            mismatch = f"different code for {name}" if is_registered else f"no {name}"
            advice = " ".join(node_info.load_errors) or "Install the same plugins on every node."
            return f"{socket.gethostname()} has {mismatch}. {advice}"
    return None
