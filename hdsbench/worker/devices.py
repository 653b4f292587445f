"""Selects the devices of a run, and describes their hardware and software for the records."""

import platform
import re
import shutil
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import psutil
import torch

from hdsbench.errors import UsageError, create_unknown_name_error
from hdsbench.introspection.library_versions import list_library_versions
from hdsbench.introspection.source_digest import digest_package
from hdsbench.messages import Environment, WorkerSetup
from hdsbench.results.record import Hardware, Limits
from hdsbench.training.engine import ENGINE_VERSION

_reported_gpu_errors: list[str] = []


def choose_devices(requested: str, limits: Limits) -> list[str]:
    """Return the torch devices for `requested`, a value of --device, or raise `UsageError`."""
    name = requested.strip().lower()
    count, reason = (0, "") if name == "cpu" else count_usable_gpus()
    gpus = [f"cuda:{index}" for index in range(count)]
    if name.startswith("cuda") and not gpus:
        detail = f": {reason}" if reason else ""
        raise UsageError(
            f"--device {requested}: torch can use no GPU here{detail}. Valid: auto, cpu."
        )
    if name == "auto" and reason and not _reported_gpu_errors:
        _reported_gpu_errors.append(reason)
        print(f"Running on the CPU, since torch cannot use the GPU: {reason}.", file=sys.stderr)
    choices = {"auto": gpus or ["cpu"], "cpu": ["cpu"], **{gpu: [gpu] for gpu in gpus}}
    if not (devices := gpus if name == "cuda" else choices.get(name)):
        raise create_unknown_name_error("device", requested, choices)
    if devices == ["cpu"] and limits.memory_bytes and sys.platform != "linux":
        raise UsageError("--memory-limit on a CPU needs Linux.")
    return devices


def count_usable_gpus() -> tuple[int, str]:
    """Return the number of usable GPUs and, if a GPU exists but is unusable, the reason."""
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        # device_count alone also counts GPUs whose driver is too old for this torch.
        is_available, count = torch.cuda.is_available(), torch.cuda.device_count()
    if is_available:
        return count, ""
    if caught_warnings:
        return 0, str(caught_warnings[0].message).partition(". ")[0]
    if count:
        return 0, f"the NVIDIA driver does not work with torch's CUDA {torch.version.cuda}"
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        return 0, f"torch {torch.__version__} is built without CUDA"
    return 0, ""


def get_environment(setup: WorkerSetup) -> Environment:
    hardware = get_hardware(setup.device, setup.thread_count)
    return Environment(hardware, get_software_versions(), list_library_versions())


def get_hardware(device: str, thread_count: int) -> Hardware:
    if device == "cpu":
        name, memory_bytes = _read_processor_name(), psutil.virtual_memory().total
    else:
        gpu = torch.cuda.get_device_properties(device)
        name, memory_bytes = gpu.name, gpu.total_memory
    device_type = torch.device(device).type
    return Hardware(device=device_type, name=name, threads=thread_count, memory_bytes=memory_bytes)


def get_software_versions() -> dict[str, str]:
    packages = ("hdsbench", "torch", "torch-geometric", "numpy", "scikit-learn", "optuna")
    return {package: version(package) for package in packages} | {
        "python": platform.python_version(),
        "engine": str(ENGINE_VERSION),
        "code": digest_package("hdsbench") or "unknown",
    }


def _read_processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return match[1].strip() if match else platform.machine()
