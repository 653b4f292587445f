"""Capture of a trainer's whole epoch as one CUDA graph."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hdsbench.training.trainer import Trainer


class CapturedEpoch:
    """A call enqueues one epoch on a dedicated stream, so that several can run concurrently."""

    def __init__(self, trainer: Trainer) -> None:
        # The graph holds only addresses: the trainer's tensors have to outlive it.
        self.trainer = trainer
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        with trainer.rollback_on_exit():
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream):
                # In this epoch Adam, cuBLAS and the sparsity patterns allocate persistent buffers.
                trainer.run_epoch()
                with _forbid_host_sync():
                    trainer.run_epoch()
                seed = trainer.problem.seeds[trainer.runs[0]]
                with use_private_rng_state(seed), torch.cuda.graph(self.graph, stream=self.stream):
                    trainer.run_epoch()
            torch.cuda.synchronize()
        torch.cuda.synchronize()

    def __call__(self) -> None:
        with torch.cuda.stream(self.stream):
            self.graph.replay()


@contextmanager
def _forbid_host_sync() -> Iterator[None]:
    """Raise on a synchronisation that the trace missed: a failed capture can harm the allocator."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@contextmanager
def use_private_rng_state(seed: int) -> Iterator[None]:
    """Give the default CUDA generator a separate state in this block.

    CUDA graphs that shared a state would race for its offset when replayed concurrently. A failed
    capture also leaves its state unusable for eager execution.
    """
    device = torch.cuda.current_device()
    generator = torch.cuda.default_generators[device]
    default_state = generator.graphsafe_get_state()
    generator.graphsafe_set_state(torch.Generator(f"cuda:{device}").manual_seed(seed))
    try:
        yield
    finally:
        generator.graphsafe_set_state(default_state)
