"""Detection of out-of-memory errors, and release of cached memory."""

import gc
import re

import torch

from hdsbench.graph.kernels import clear_block_cache
from hdsbench.torch_compat import clear_cublas_workspaces

# On a CPU, and inside CUDA's libraries, a failed allocation raises a generic RuntimeError. The last
# alternative is oneDNN's message, which does not mention memory.
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"can't allocate memory|cannot allocate memory|not enough memory|out of memory"
    r"|can't start new thread|bad_alloc|_ALLOC_FAILED|could not (create|execute) a primitive$",
    re.IGNORECASE,
)
_ALLOCATION_SIZE_PATTERN = re.compile(r"allocate ([\d.]+) (bytes|KiB|MiB|GiB|TiB|PiB)")
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError | OSError) and bool(
        _OUT_OF_MEMORY_PATTERN.search(str(error))
    )


def parse_requested_bytes(error: BaseException) -> int | None:
    match = _ALLOCATION_SIZE_PATTERN.search(str(error))
    return round(float(match[1]) * 1024 ** _UNITS.index(match[2])) if match else None


def release_memory() -> None:
    """Free cached memory. Call this with no CUDA graph in use, and outside any `except` block.

    An exception that is being handled keeps the tensors of its frames alive.
    """
    clear_block_cache()
    gc.collect()
    if torch.cuda.is_initialized():
        # Each stream that has multiplied matrices holds a workspace of up to 32 MiB.
        clear_cublas_workspaces()
        torch.cuda.empty_cache()
