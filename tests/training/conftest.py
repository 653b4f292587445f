from contextlib import nullcontext

import pytest
import torch

from hdsbench.graph import kernels
from hdsbench.torch_compat import TorchDispatchMode, tree_leaves
from hdsbench.training import capture, sizing


class FakeCUDAGraph(TorchDispatchMode):
    """Emulates a CUDA graph on a CPU, by replaying the recorded operations on the same memory."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func.namespace == "aten" and not func.is_view:
            self.calls.append((func, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, recorded in self.calls:
            result = func(*args, **kwargs)
            for old, new in zip(tree_leaves(recorded), tree_leaves(result), strict=True):
                if isinstance(old, torch.Tensor) and old is not new:
                    get_dense_values(old).data.copy_(get_dense_values(new))


def get_dense_values(tensor):
    return tensor.values() if tensor.layout == torch.sparse_csr else tensor


@pytest.fixture(params=["recorded", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """A device that supports capture: a GPU, or the CPU with emulated CUDA graphs."""
    if request.param == "cuda":
        return "cuda"
    monkeypatch.setattr(kernels, "uses_cuda_kernels", lambda _: True)
    monkeypatch.setattr(sizing, "can_capture", lambda _: True)
    monkeypatch.setattr(capture, "use_private_rng_state", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", FakeCUDAGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, stream: graph)
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda mode: None)
    monkeypatch.setattr(torch.cuda, "Stream", object)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    return "cpu"
