"""A plugin with a model or dataset for each failure mode."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import torch

import hdsbench


class TinyModel(torch.nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = torch.nn.Linear(in_features, out_features)

    def forward(self, graph):
        return self.inject_fault(graph, self.linear(graph.x))

    def inject_fault(self, graph, logits):
        return logits


def create_model(name, inject_fault):
    model_class = type("Net", (TinyModel,), {"inject_fault": staticmethod(inject_fault)})
    return hdsbench.Model(name, model_class)


def allocate_megabytes(size_mb, like):
    return torch.ones(size_mb * 10**6, dtype=torch.uint8, device=like.device)


@hdsbench.precomputed
def precompute_buffer(graph, size_mb):
    return allocate_megabytes(size_mb, graph.x)


@hdsbench.precomputed
def sleep_on_first_call(graph):
    time.sleep(0 if os.environ.get("WARM") else 0.5)
    os.environ["WARM"] = "yes"


def allocate_in_backward(graph, logits):
    if logits.requires_grad:
        logits.register_hook(lambda gradient: allocate_megabytes(2000, gradient))
    return logits


def sleep_indefinitely(graph, logits):
    if pid_file := os.environ.get("PID_FILE"):
        Path(pid_file).write_text(str(os.getpid()))
    time.sleep(600)


def kill_worker(graph, logits):
    if not os.fork():  # A child that outlives the worker, like those of a process pool.
        time.sleep(600)
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)


def flood_output(graph, logits):
    if not os.environ.get("FLOODED"):
        os.environ["FLOODED"] = "yes"
        print("START_MARKER")
        for _ in range(200):
            os.write(1, b"x" * 10**6)
        print("END_MARKER")
    return logits


def flood_output_forever(graph, logits):
    while True:
        print("y" * 1000)


def close_output(graph, logits):
    os.closerange(1, 3)
    return logits


def reserve_untouched_memory(graph, logits):
    untouched = torch.empty(600 * 10**6, dtype=torch.uint8, device=logits.device)
    return logits + untouched[0] + allocate_megabytes(600, logits)[0]


class SelfSeedingModel(TinyModel):
    def __init__(self, in_features, out_features):
        torch.manual_seed(12345)
        super().__init__(in_features, out_features)


class TensorInputModel(TinyModel):
    def forward(self, x, labels):
        return self.linear(x)


def raise_unsupported(graph, logits):
    raise hdsbench.Unsupported("needs edge weights")


def load_corrupt_file():
    raise ValueError("the file is corrupt")


@hdsbench.hookimpl
def register_models():
    return [
        create_model("large", lambda graph, logits: logits * precompute_buffer(graph, 200)[0]),
        create_model("oom-in-precompute", lambda graph, logits: precompute_buffer(graph, 2000)),
        create_model("oom-in-backward", allocate_in_backward),
        create_model("reserves", reserve_untouched_memory),
        create_model("killed", kill_worker),
        create_model("in-place", lambda graph, logits: logits + graph.edge_index.mul_(1).sum()),
        hdsbench.Model("seeds-itself", SelfSeedingModel),
        hdsbench.Model("takes-tensors", TensorInputModel),
        create_model("segfaults", lambda graph, logits: ctypes.string_at(0)),
        create_model("exits", lambda graph, logits: sys.exit(0)),
        create_model("exits-hard", lambda graph, logits: os._exit(0)),
        create_model("floods", flood_output),
        create_model("floods-forever", flood_output_forever),
        create_model("closes-output", close_output),
        create_model("raises", lambda graph, logits: 1 / 0),
        create_model("out-of-range", lambda graph, logits: logits[graph.edge_index[0] + 10**6]),
        create_model("wrong-shape", lambda graph, logits: logits[:, :1]),
        create_model("nan", lambda graph, logits: logits * torch.nan),
        create_model("unsupported", raise_unsupported),
        create_model("hangs", sleep_indefinitely),
        create_model("constant", lambda graph, logits: logits * 0),
        create_model("slow-first-call", lambda graph, logits: sleep_on_first_call(graph) or logits),
        hdsbench.Model("tiny", TinyModel),
    ]


@hdsbench.hookimpl
def register_datasets():
    return [
        hdsbench.Dataset("unreadable", load_corrupt_file),
        hdsbench.Dataset("exiting", sys.exit),
    ]
