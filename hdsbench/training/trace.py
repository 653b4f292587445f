"""A trace of one eager epoch: its operations, its FLOPs, and what would prevent capture."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import flop_registry

from hdsbench import torch_compat
from hdsbench.introspection.tracebacks import format_current_location
from hdsbench.torch_compat import TorchDispatchMode, tree_leaves
from hdsbench.training.problem import TrainingProblem
from hdsbench.training.randomness import get_host_rng_states
from hdsbench.training.replicas import collect_attributes, find_first_difference
from hdsbench.training.trainer import Trainer

aten = torch.ops.aten
_INDEXING_OPERATORS = (aten.index, aten.index_put, aten.index_put_, torch_compat.INDEX_PUT_IMPL)
_SCATTER_OPERATORS = (
    aten.index_add,
    aten.index_add_,
    aten.scatter_add,
    aten.scatter_add_,
    aten.scatter_reduce,
    aten.scatter_reduce_,
)
_REDUCTION_OPERATORS = (aten.sum, aten.mean, aten.amax)
HOST_READ_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Trace(TorchDispatchMode):
    """Counts operations, the elements that they write or draw at random, and their FLOPs.

    `capture_blocker` describes the first operation or state that a CUDA graph could not replay.
    `eager_only_reason` describes a tensor attribute that the epoch read and then reassigned, which
    only eager execution reproduces. `state_change` describes Python state that the epoch changed.
    Each is None if there is no such problem.
    """

    def __init__(self, device: torch.device, parameter_count: int) -> None:
        super().__init__()
        self.device, self.parameter_count = device, parameter_count
        self.operation_count = self.element_count = self.draw_count = self.flops = 0
        self.capture_blocker: str | None = None
        self.state_change: str | None = None
        self.eager_only_reason: str | None = None
        self.input_ids: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        output = result[0] if isinstance(result, tuple | list) and result else result
        if self.capture_blocker is None and self._involves_host(func, args, output):
            self.capture_blocker = (
                f"{func.overloadpacket.__name__} waits for the device{format_current_location()}"
            )
        self.operation_count += 1
        self.input_ids.update(map(id, tree_leaves(args)))
        if isinstance(output, Tensor) and output.layout == torch.strided and not func.is_view:
            self.element_count += output.numel()
            if torch.Tag.nondeterministic_seeded in func.tags:
                self.draw_count += output.numel()
        self.flops += _count_flops(func, args, kwargs or {}, result, output)
        return result

    def _involves_host(self, func: Any, args: Any, output: object) -> bool:
        tensors = [value for value in (*args, output) if isinstance(value, Tensor)]
        devices = {tensor.device.type for tensor in tensors}
        if self.device.type not in devices:
            return False
        if func.overloadpacket in (torch_compat.TO_COPY, aten.copy_):
            return len(devices) > 1
        if func.overloadpacket in _INDEXING_OPERATORS:
            return any(
                index is not None and (index.dtype == torch.bool or index.device != args[0].device)
                for index in args[1]
            )
        return not HOST_READ_TAGS.isdisjoint(func.tags)


def trace_problem(problem: TrainingProblem) -> Trace:
    """Trace the second epoch of the first run, since the first creates the optimiser's state."""
    trainer = Trainer(problem, [0])
    trainer.run_epoch()
    return trace_epoch(trainer)


def trace_epoch(trainer: Trainer) -> Trace:
    """Run and trace one epoch of a warmed-up, unstacked trainer."""
    module = trainer.replicas.module

    def collect_state() -> tuple[dict[str, Any], dict[str, Tensor]]:
        attributes = collect_attributes(module) | dict(module.named_buffers())
        tensors = {name: value for name, value in attributes.items() if isinstance(value, Tensor)}
        values = {
            f"attribute {name}": value for name, value in attributes.items() if name not in tensors
        }
        return get_host_rng_states() | values, tensors

    values_before, tensors_before = collect_state()
    parameter_count = sum(parameter.numel() for parameter in trainer.optimizer.parameters)
    with Trace(trainer.problem.graph.x.device, parameter_count) as trace:
        trainer.run_epoch()
    values, tensors = collect_state()
    if changed_name := find_first_difference(values_before, values):
        trace.state_change = f"{changed_name} changes from epoch to epoch"
        trace.capture_blocker = trace.capture_blocker or trace.state_change
    for name, tensor in tensors_before.items():
        if tensors.get(name) is not tensor and id(tensor) in trace.input_ids:
            trace.eager_only_reason = (
                f"the tensor {name} is replaced each epoch, not updated in place"
            )
    return trace


def _count_flops(func: Any, args: Any, kwargs: Any, result: Any, output: Any) -> int:
    operation = func.overloadpacket
    if operation in torch_compat.EMBEDDING_BAG_OPERATORS:
        return 2 * args[1].numel() * args[0].shape[1]
    if operation in (aten.mm, aten.addmm) and args[-2].layout != torch.strided:
        return 2 * torch_compat.count_stored_values(args[-2]) * args[-1].shape[1]
    if operation is aten.sparse_sampled_addmm:
        return 2 * torch_compat.count_stored_values(args[0]) * args[1].shape[1]
    if operation in flop_registry:
        return flop_registry[operation](*args, **kwargs, out_val=result)
    if operation in _SCATTER_OPERATORS:
        return args[3].numel()
    if operation in _REDUCTION_OPERATORS:
        return args[0].numel()
    is_arithmetic = torch.Tag.pointwise in func.tags and operation is not aten.clone
    return math.prod(output.shape) if is_arithmetic and isinstance(output, Tensor) else 0
