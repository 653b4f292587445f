"""A worker's main loop, which replies to each job with a `FitResult` or a `Failure`."""

import os
from dataclasses import replace

import torch

from hdsbench.errors import (
    DivergenceError,
    ModelContractError,
    Unsupported,
    format_exception_summary,
)
from hdsbench.formatting import format_bytes
from hdsbench.introspection.tracebacks import format_user_traceback
from hdsbench.messages import (
    FitResult,
    HostInfo,
    HostInfoRequest,
    Job,
    PrecomputeCacheConfig,
    WorkerSetup,
)
from hdsbench.registry.registry import Registry
from hdsbench.results.record import Failure, Limits, Status
from hdsbench.training.memory_errors import is_out_of_memory, parse_requested_bytes
from hdsbench.worker.channel import Channel
from hdsbench.worker.devices import choose_devices, get_environment
from hdsbench.worker.job_monitor import JobMonitor
from hdsbench.worker.memory import start_meter
from hdsbench.worker.run_job import run_job


def serve_jobs(channel: Channel, registry: Registry) -> None:
    """Serve requests until the driver disconnects.

    A job is three messages: a `WorkerSetup`, a `PrecomputeCacheConfig` and the `Job`.
    """
    while True:
        match channel.receive():
            case HostInfoRequest(setup):
                channel.send(_get_node_info(setup, registry))
            case setup:
                channel.send(_serve_job(setup, channel, registry))


def _get_node_info(setup: WorkerSetup, registry: Registry) -> HostInfo | Exception:
    sources = registry.list_source_digests()
    try:
        _set_visible_gpus(setup)
        choose_devices(setup.device, Limits(memory_bytes=setup.memory_limit_bytes))
        return HostInfo(get_environment(setup), sources, registry.load_errors)
    except Exception as error:
        return error


def _set_visible_gpus(setup: WorkerSetup) -> None:
    # Even on a CPU, Adam's step initialises CUDA if a GPU is visible, which fails on old drivers.
    visible_gpus = "" if setup.device == "cpu" else setup.visible_gpus
    if visible_gpus is not None:
        # ROCm prefers HIP_VISIBLE_DEVICES, whose inherited value may be another Ray task's.
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["HIP_VISIBLE_DEVICES"] = visible_gpus


def _serve_job(setup: WorkerSetup, channel: Channel, registry: Registry) -> FitResult | Failure:
    monitor = None
    try:
        device = _configure_device(setup)
        # The meter starts before the job arrives, so that the job's peak includes the graph.
        monitor = JobMonitor(device, start_meter(device, setup.memory_limit_bytes), channel)
        cache_config: PrecomputeCacheConfig = channel.receive()
        job: Job = channel.receive()
        monitor.report_accesses(registry.get_import_accesses(registry.models.get(job.model)))
        try:
            monitor.meter.enforce_limit()
            with monitor.recorder:
                fit = run_job(job, cache_config, registry, monitor)
            return replace(fit, has_read_files=bool(monitor.recorder.accesses.files))
        finally:
            monitor.meter.remove_limit()
            monitor.report_accesses()
    except BaseException as error:  # Includes a plugin's sys.exit.
        return _create_failure(error, monitor)


def _configure_device(setup: WorkerSetup) -> torch.device:
    _set_visible_gpus(setup)
    device = torch.device(setup.device)
    torch.set_num_threads(setup.thread_count)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    else:
        # Otherwise the gradient of `x[index]` is summed in a nondeterministic order.
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        # Subnormal numbers, which weight decay produces, are 100x slower on some processors.
        torch.set_flush_denormal(True)
    return device


def _create_failure(error: BaseException, monitor: JobMonitor | None) -> Failure:
    phase = monitor.phase if monitor else "load"
    if isinstance(error, Unsupported | DivergenceError):
        status: Status = "unsupported" if isinstance(error, Unsupported) else "diverged"
        reason = str(error) or "the model gave no reason"
        return Failure(status=status, reason=reason, phase=phase)
    if isinstance(error, ModelContractError):
        return Failure(status="error", reason=str(error), phase=phase)
    traceback = format_user_traceback(error)
    if not is_out_of_memory(error):
        reason = format_exception_summary(error)
        return Failure(status="error", reason=reason, phase=phase, traceback=traceback)
    requested_bytes = parse_requested_bytes(error)
    reserved_bytes = monitor.meter.get_reserved_bytes() if monitor else None
    limit_bytes = monitor.meter.limit_bytes if monitor else None
    sizes = format_allocation_sizes(requested_bytes, reserved_bytes, limit_bytes)
    return Failure(
        status="oom",
        reason=f"out of memory in {phase}: {sizes or format_exception_summary(error)}",
        phase=phase,
        traceback=traceback,
        requested_bytes=requested_bytes,
        used_bytes=reserved_bytes,
        limit_bytes=limit_bytes,
    )


def format_allocation_sizes(requested: int | None, reserved: int | None, limit: int | None) -> str:
    """Describe a failed allocation with sizes in bytes that add up to the limit or more."""
    sizes = {"requested": requested, "already reserved": reserved}
    # The failed operation has freed its temporary tensors by the time that its error is caught.
    if limit and (remainder := limit - (requested or 0) - (reserved or 0)) > 0:
        label = "temporary or in other use" if requested else "requested or temporary"
        sizes[f"{label} at least"] = remainder
    sizes["limit"] = limit
    return ", ".join(f"{name} {format_bytes(size)}" for name, size in sizes.items() if size)
