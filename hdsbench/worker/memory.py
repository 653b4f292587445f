"""Measures and limits the memory that one job adds to its worker."""

import resource
import sys
from typing import Literal, Protocol

import psutil
import torch

from hdsbench.nn import matmul
from hdsbench.training.memory_errors import release_memory
from hdsbench.worker.libc import allow_huge_pages, keep_freed_memory, return_freed_memory

RETENTION_HEADROOM_BYTES = 2**29
RetainedBlocks = Literal["none", "small", "all"]


class MemoryMeter(Protocol):
    """Measures the memory that is allocated after its creation, which `limit_bytes` bounds."""

    limit_bytes: int | None

    def enforce_limit(self) -> None: ...

    def remove_limit(self) -> None: ...

    def get_allocated_bytes(self) -> int: ...

    def get_peak_bytes(self) -> int: ...

    def get_reserved_bytes(self) -> int:
        """Return what counts against `limit_bytes` now, including reserved but untouched memory."""

    def get_budget_bytes(self) -> int | None:
        """Return the memory that is guaranteed to be available to a stack of replicas."""

    def set_allocator_mode(self, retained_blocks: RetainedBlocks) -> None:
        """Choose which freed blocks the allocator retains, in huge pages.

        Retention is faster, but inflates the peak: by a few MB for small blocks, and
        unpredictably by up to 40% for large blocks, which fragment the heap.
        """


def start_meter(device: torch.device, limit_bytes: int | None) -> MemoryMeter:
    release_memory()
    return_freed_memory()
    allow_huge_pages(device.type == "cuda")
    _initialize_libraries(device)
    return CudaMeter(limit_bytes) if device.type == "cuda" else CpuMeter(limit_bytes)


def _initialize_libraries(device: torch.device) -> None:
    """Allocate thread pools and BLAS workspaces now, so that no model is charged for them."""
    layer = torch.nn.Linear(128, 256, device=device)
    x = torch.ones(256, 128, device=device)
    (layer(x) + matmul(x, layer.weight.T)).relu().sum().backward()


class CpuMeter:
    """Private resident memory. A process's peak cannot be reset, so each job needs a new one."""

    def __init__(self, limit_bytes: int | None) -> None:
        self._process = psutil.Process()
        self._initial_info = self._process.memory_info()
        self._initial_rlimits = resource.getrlimit(resource.RLIMIT_DATA)
        self._peak_bytes, self._user_limit_bytes = 0, limit_bytes
        self.limit_bytes: int | None = None
        if sys.platform == "linux":
            # The default limit protects the user's other programs from the OOM killer.
            self.limit_bytes = limit_bytes or _get_available_bytes()

    def enforce_limit(self) -> None:
        if self.limit_bytes is None:
            return
        if self.get_peak_bytes() > self.limit_bytes:
            raise MemoryError
        finite_limits = [
            limit for limit in self._initial_rlimits if limit != resource.RLIM_INFINITY
        ]
        soft_limit = min([self._initial_info.data + self.limit_bytes, *finite_limits])
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, self._initial_rlimits[1]))

    def remove_limit(self) -> None:
        resource.setrlimit(resource.RLIMIT_DATA, self._initial_rlimits)

    def get_allocated_bytes(self) -> int:
        return self._subtract_baseline(self._process.memory_info().rss)

    def get_peak_bytes(self) -> int:
        max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        max_rss *= 1 if sys.platform == "darwin" else 1024
        self._peak_bytes = max(self._peak_bytes, self._subtract_baseline(max_rss))
        return self._peak_bytes

    def get_reserved_bytes(self) -> int:
        if self.limit_bytes is None:
            return self.get_allocated_bytes()
        return max(self._process.memory_info().data - self._initial_info.data, 0)

    def _subtract_baseline(self, rss: int) -> int:
        # Library code that is paged in on first use is resident too, but is not the model's.
        shared_bytes = getattr(self._process.memory_info(), "shared", 0)
        code_bytes = shared_bytes - getattr(self._initial_info, "shared", 0)
        return rss - code_bytes - self._initial_info.rss

    def get_budget_bytes(self) -> int | None:
        # A stack's size affects rounding, so it must not depend on free or measured memory.
        return self._user_limit_bytes

    def set_allocator_mode(self, retained_blocks: RetainedBlocks) -> None:
        should_retain = retained_blocks != "none"
        allow_huge_pages(should_retain)
        # Retained memory fragments, so retain none unless the peak is far below the limit.
        if should_retain and (
            self.limit_bytes is None
            or self.limit_bytes > 4 * self.get_peak_bytes() + RETENTION_HEADROOM_BYTES
        ):
            keep_freed_memory(only_small=retained_blocks == "small")
        else:
            return_freed_memory()


class CudaMeter:
    """The memory of torch's tensors on the current GPU. The CUDA context is not counted."""

    def __init__(self, limit_bytes: int | None) -> None:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        self._initial_allocated_bytes = torch.cuda.memory_allocated()
        self._initial_reserved_bytes = torch.cuda.memory_reserved()
        free_bytes, self._total_bytes = torch.cuda.mem_get_info()
        self._allowed_bytes = limit_bytes or self._total_bytes
        self.limit_bytes: int | None = min(self._allowed_bytes, free_bytes)

    def enforce_limit(self) -> None:
        fraction = (self._initial_reserved_bytes + self._allowed_bytes) / self._total_bytes
        torch.cuda.set_per_process_memory_fraction(min(fraction, 1.0))

    def remove_limit(self) -> None:
        torch.cuda.set_per_process_memory_fraction(1.0)

    def get_allocated_bytes(self) -> int:
        return torch.cuda.memory_allocated() - self._initial_allocated_bytes

    def get_peak_bytes(self) -> int:
        return torch.cuda.max_memory_allocated() - self._initial_allocated_bytes

    def get_reserved_bytes(self) -> int:
        return torch.cuda.memory_reserved() - self._initial_reserved_bytes

    def get_budget_bytes(self) -> int | None:
        return self.limit_bytes and self.limit_bytes - self.get_allocated_bytes()

    def set_allocator_mode(self, retained_blocks: RetainedBlocks) -> None:
        """torch's allocator always retains freed blocks, and its peak counts only live tensors."""


def _get_available_bytes() -> int:
    return psutil.virtual_memory().available + psutil.swap_memory().free
