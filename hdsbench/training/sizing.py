"""Selects the number of runs that train together, and the number of cores.

Both are derived from one traced epoch and never from timings, so that CPU results are reproducible.
"""

import math

from hdsbench.training.problem import TrainingProblem
from hdsbench.training.strategies import ExecutionStrategy
from hdsbench.training.trace import Trace

GPU_STACK_LIMIT = 100
# torch reuses a pool of 32 streams, and two CUDA graphs must not share a stream's workspace.
GPU_STREAM_LIMIT = 16
# A group saves dispatch overhead but wastes work on stopped runs, so it is faster only until each
# operation writes about this many elements.
CPU_ELEMENTS_PER_OPERATION, GPU_ELEMENTS_PER_OPERATION = 150_000, 10_000_000
# On a CPU a smaller stack costs more in vmap than it saves.
MIN_CPU_STACK_SIZE = 4
# One draw from torch's CPU generator, as in its dropout, takes as long as writing this many values.
CPU_ELEMENTS_PER_DRAW = 50
# If one replica's mean operation is smaller than this, more threads give almost no speed-up.
MAX_SINGLE_CORE_ELEMENTS, MAX_SINGLE_CORE_FLOPS = 4_000, 250_000
# Concurrent trials use the cores better than threads do, if the memory holds one trial per core.
MAX_CONCURRENT_TRIAL_BYTES = 200_000_000


def compute_group_size(
    problem: TrainingProblem, strategy: ExecutionStrategy, trace: Trace, budget_bytes: int | None
) -> int:
    """Return the size of equal groups of runs that are efficient and fit in `budget_bytes`."""
    memory_limit = math.inf
    if budget_bytes is not None:
        memory_limit = budget_bytes / _estimate_replica_bytes(problem, trace)
    if can_capture(problem):
        hardware_limit = GPU_STACK_LIMIT if strategy.stacked else GPU_STREAM_LIMIT
        efficiency_limit = GPU_ELEMENTS_PER_OPERATION * trace.operation_count / trace.element_count
        limit = max(int(min(efficiency_limit, memory_limit, hardware_limit)), 1)
    else:
        efficiency_limit = CPU_ELEMENTS_PER_OPERATION / _estimate_cpu_work_per_operation(trace)
        limit = int(min(efficiency_limit, memory_limit))
        limit = limit if limit >= MIN_CPU_STACK_SIZE else 1
    run_count = len(problem.seeds)
    return math.ceil(run_count / math.ceil(run_count / limit))


def can_capture(problem: TrainingProblem) -> bool:
    return problem.graph.x.is_cuda


def needs_one_core(problem: TrainingProblem, trace: Trace) -> bool:
    return (
        not problem.graph.x.is_cuda
        and _estimate_cpu_work_per_operation(trace) < MAX_SINGLE_CORE_ELEMENTS
        and trace.flops < MAX_SINGLE_CORE_FLOPS * trace.operation_count
    )


def can_run_concurrently(problem: TrainingProblem, trace: Trace) -> bool:
    return (
        not problem.graph.x.is_cuda
        and _estimate_replica_bytes(problem, trace) < MAX_CONCURRENT_TRIAL_BYTES
    )


def _estimate_cpu_work_per_operation(trace: Trace) -> float:
    return (trace.element_count + CPU_ELEMENTS_PER_DRAW * trace.draw_count) / trace.operation_count


def _estimate_replica_bytes(problem: TrainingProblem, trace: Trace) -> int:
    """Assume that all outputs of an epoch coexist with the weights and Adam's two moments."""
    return problem.graph.x.element_size() * (trace.element_count + 3 * trace.parameter_count)
