"""The executor for a Ray cluster. Ray decides where and when each task runs."""

import math
import uuid
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from hdsbench.errors import UsageError, create_unknown_name_error, format_exception_summary
from hdsbench.executors.base import CompletedJob, JobGroup
from hdsbench.executors.device_scheduler import MAX_PENDING_FITS, Event, WorkerKilledFailure
from hdsbench.executors.ray.connection import connect_to_cluster
from hdsbench.executors.ray.remote_tasks import (
    ClusterSessionConfig,
    IncompatibleNodeFailure,
    UnusableGpuError,
    query_node,
    run_jobs,
)
from hdsbench.executors.ray.resources import RESOURCES_BY_DEVICE, ResourceSpec, log_status
from hdsbench.introspection.source_digest import digest_package
from hdsbench.messages import CodeBundle, Environment, FitResult, Job
from hdsbench.results.record import Failure, Limits, Status
from hdsbench.worker.module_transfer import attach_user_modules

MAX_ATTEMPTS = 3
# One task runs and one is queued, so that a device is not idle between tasks.
TASKS_PER_DEVICE = 2
# The timeout of `ray.wait`. Nodes that are busy with other work may not respond within it.
POLL_TIMEOUT_SECONDS = 60
NODE_LABEL = "ray.io/node-id"

# Ray's retry would rerun the finished jobs of a task. Without max_calls=0, Ray starts a new
# process for each GPU task.
_remote_query_node = ray.remote(max_calls=0, max_retries=0)(query_node)
_remote_run_jobs = ray.remote(max_calls=0, max_retries=0)(run_jobs)


@dataclass
class _RayTask:
    """A call of `run_jobs`. `jobs` are its unfinished jobs, and `environment` its last reported."""

    group: JobGroup
    graph_arrays_ref: Any
    jobs: dict[int, Job]
    environment: Environment
    node_id: str | None = None
    attempt: int = 1
    incompatible_nodes: frozenset[str] = frozenset()


class RayExecutor:
    _resources: ResourceSpec

    def __init__(self, code: CodeBundle, device: str, limits: Limits, address: str | None) -> None:
        self._code, self._limits, self._address = code, limits, address
        self._device = device.strip().lower()
        if self._device not in RESOURCES_BY_DEVICE:
            raise create_unknown_name_error("device on Ray", device, RESOURCES_BY_DEVICE)
        self._connection, self._log_once = ExitStack(), cache(log_status)
        self._tasks_by_stream: dict[Any, _RayTask] = {}
        self._node_ids_by_query: dict[Any, str] = {}
        self._results: deque[tuple[JobGroup, int, CompletedJob]] = deque()

    def get_environments(self) -> list[Environment]:
        return self._environments

    @cached_property
    def _environments(self) -> list[Environment]:
        code = attach_user_modules(self._code)
        self._connection.enter_context(connect_to_cluster(self._address))
        environments, gpu_errors = self._query_nodes(code, ResourceSpec.from_cluster(self._device))
        if gpu_errors:
            reasons = "".join(f"\n  {reason}" for reason in sorted(set(gpu_errors.values())))
            problem = "torch.cuda can use no GPU of the Ray cluster."
            if environments:
                log_status(f"Skipping the Ray nodes whose GPUs torch.cuda cannot use.{reasons}")
                self._resources = self._resources.exclude_nodes(gpu_errors)
            elif self._device == "auto":
                log_status(f"Running on CPUs: {problem}{reasons}")
                environments, _ = self._query_nodes(code, ResourceSpec.from_cluster("cpu"))
            else:
                raise UsageError(f"--device {self._device}: {problem} Valid: auto, cpu.{reasons}")
        if not environments:
            raise UsageError("No node of the Ray cluster responded.")
        return environments

    def _query_nodes(
        self, code: CodeBundle, resources: ResourceSpec
    ) -> tuple[list[Environment], dict[str, str]]:
        """Select `resources`. Return the usable environments, and the GPU errors by node id."""
        uses_gpus = resources.resource_name == "GPU"
        config = ClusterSessionConfig(
            uuid.uuid4().hex, code, digest_package("hdsbench"), self._limits, uses_gpus
        )
        self._resources, self._config_ref = resources, ray.put(config)
        for node_id, _ in resources.list_devices():
            query = _remote_query_node.options(
                **resources.to_ray_options(), label_selector={NODE_LABEL: node_id}
            )
            self._node_ids_by_query[query.remote(self._config_ref)] = node_id
        responses: list[tuple[str, Environment]] = []
        gpu_errors: dict[str, str] = {}
        while self._node_ids_by_query:
            ready, _ = ray.wait(list(self._node_ids_by_query), timeout=POLL_TIMEOUT_SECONDS)
            if not ready and responses:
                break
            if not ready:
                self._log_once("Waiting for a node of the Ray cluster to be free.")
                continue
            node_id = self._node_ids_by_query.pop(ready[0])
            try:
                responses.append((node_id, ray.get(ready[0])))
            except RayTaskError as error:
                if not isinstance(error.cause, UnusableGpuError):
                    message = f"A node cannot run hdsbench. {_format_cause(error)}"
                    raise UsageError(message) from None
                gpu_errors[node_id] = str(error.cause)
            except RayError as error:
                log_status(f"A node was lost. {_format_cause(error)}")
        usable = [environment for node_id, environment in responses if node_id not in gpu_errors]
        return usable, gpu_errors

    def _get_target_task_count(self) -> int:
        device_count = len(self._resources.list_devices())
        # A single node also runs the driver, which must not load a dataset during a cost profile.
        if device_count == len(ray.nodes()) == 1:
            return 1
        return TASKS_PER_DEVICE * max(device_count, 1)

    def has_capacity(self) -> bool:
        return len(self._tasks_by_stream) < self._get_target_task_count()

    def submit(self, group: JobGroup) -> None:
        """A task gets several jobs, so that their single-core fits can run concurrently."""
        graph_arrays_ref = ray.put(next(iter(group.jobs.values())).graph_arrays)
        omitted: Any = None  # `run_jobs` restores the arrays from `graph_arrays_ref`.
        jobs = [(index, replace(job, graph_arrays=omitted)) for index, job in group.jobs.items()]
        min_task_count = math.ceil(len(jobs) / MAX_PENDING_FITS)
        task_count = min(max(self._get_target_task_count(), min_task_count), len(jobs))
        for offset in range(task_count):
            task_jobs = dict(jobs[offset::task_count])
            self._start_task(_RayTask(group, graph_arrays_ref, task_jobs, self._environments[0]))

    def _start_task(self, task: _RayTask) -> None:
        excluded_nodes = task.incompatible_nodes | self._resources.excluded_nodes
        selector = {NODE_LABEL: f"!in({','.join(excluded_nodes)})"} if excluded_nodes else None
        call = _remote_run_jobs.options(**self._resources.to_ray_options(), label_selector=selector)
        stream = call.remote(self._config_ref, task.graph_arrays_ref, task.jobs)
        self._tasks_by_stream[stream] = task

    def wait_for_result(self) -> tuple[JobGroup, int, CompletedJob]:
        while not self._results:
            ready, _ = ray.wait(list(self._tasks_by_stream), timeout=POLL_TIMEOUT_SECONDS)
            if ready:
                self._receive_message(ready[0])
            elif not self._resources.list_devices():
                self._log_once("The Ray cluster has no node left. Waiting for one to join.")
        return self._results.popleft()

    def _receive_message(self, stream: Any) -> None:
        task = self._tasks_by_stream[stream]
        try:
            message = ray.get(next(stream))
        except RayError as error:
            for index in list(task.jobs):
                failure = _create_failure(error, has_started=bool(task.node_id))
                self._handle_event(task, index, failure)
        else:
            if isinstance(message, str):
                task.node_id = message
            else:
                index, event, task.environment = message
                self._handle_event(task, index, event)
        if not task.jobs:
            del self._tasks_by_stream[stream]

    def _handle_event(self, task: _RayTask, index: int, event: Event) -> None:
        if not isinstance(event, FitResult | Failure):
            task.group.on_progress(index, event)
            return
        # A retry has only this job, so that if it crashes its node again, no other job is lost.
        retry = replace(task, jobs={index: task.jobs.pop(index)}, node_id=None)
        incompatible_nodes = task.incompatible_nodes | {str(task.node_id)}
        if isinstance(event, WorkerKilledFailure) and task.attempt < MAX_ATTEMPTS:
            self._start_task(replace(retry, attempt=task.attempt + 1))
        elif isinstance(event, IncompatibleNodeFailure) and any(
            node_id not in incompatible_nodes for node_id, _ in self._resources.list_devices()
        ):
            self._log_once(f"Trying another node: {event.reason}")
            self._start_task(replace(retry, incompatible_nodes=incompatible_nodes))
        else:
            self._results.append((task.group, index, CompletedJob(event, task.environment)))

    def close(self) -> None:
        with self._connection:
            for reference in (*self._tasks_by_stream, *self._node_ids_by_query):
                ray.cancel(reference, force=True)


def _create_failure(error: RayError, has_started: bool) -> Failure:
    cause = _format_cause(error)
    if has_started and isinstance(error, RayTaskError):
        return IncompatibleNodeFailure(status="error", reason=cause, phase="load")
    status: Status = "oom" if isinstance(error, OutOfMemoryError) else "error"
    reason = f"The Ray task failed in all {MAX_ATTEMPTS} attempts. {cause}"
    return WorkerKilledFailure(status=status, reason=reason, phase="load")


def _format_cause(error: RayError) -> str:
    return format_exception_summary(error.cause if isinstance(error, RayTaskError) else error)
