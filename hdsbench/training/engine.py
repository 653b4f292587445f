"""Trains all runs of a problem with the fastest strategy that reproduces eager execution."""

import math
from collections.abc import Callable
from functools import partial
from textwrap import shorten

import numpy as np

from hdsbench.errors import DivergenceError, format_exception_summary
from hdsbench.introspection.tracebacks import format_user_location
from hdsbench.messages import RunResult
from hdsbench.results.record import Engine
from hdsbench.training import sizing
from hdsbench.training.memory_errors import is_out_of_memory, release_memory
from hdsbench.training.problem import TrainingProblem
from hdsbench.training.replicas import UnsupportedStrategyError
from hdsbench.training.specialization.api import is_specializable, specialize
from hdsbench.training.strategies import EAGER, FAST_STRATEGIES, ExecutionStrategy
from hdsbench.training.trace import Trace, trace_problem

# Part of every record's key. Raise it with any change to the core that alters results.
ENGINE_VERSION = 4

ProgressCallback = Callable[[int, int], None]
"""Receives the number of finished runs, and the epoch that the current runs have reached."""


def train_runs(
    problem: TrainingProblem, trace: Trace, budget_bytes: int | None, on_progress: ProgressCallback
) -> tuple[list[RunResult], Engine]:
    """`trace` is of one eager epoch. `budget_bytes` is the memory that the runs may use, if known.

    An out-of-memory error is raised only if a single run does not fit. DivergenceError is raised
    if any run diverges, except among the trials of a search.
    """
    train = partial(
        _train_with_fastest_strategy, budget_bytes=budget_bytes, on_progress=on_progress
    )
    if not is_specializable(problem):
        return train(problem, trace, [])
    try:
        specialized = specialize(problem, trace)
        results, engine = train(specialized, trace_problem(specialized), [])
        return results, engine.model_copy(update={"specialized": True})
    except DivergenceError:
        raise
    except Exception as error:
        fallbacks = [f"not specialized: {format_fallback_reason(error)}"]
    release_memory()
    return train(problem, trace, fallbacks)


def _train_with_fastest_strategy(
    problem: TrainingProblem,
    trace: Trace,
    fallbacks: list[str],
    budget_bytes: int | None,
    on_progress: ProgressCallback,
) -> tuple[list[RunResult], Engine]:
    results: list[RunResult] = []
    for strategy in FAST_STRATEGIES:
        if not strategy.supports_loader(problem.loader_class):
            continue
        group_size = sizing.compute_group_size(problem, strategy, trace, budget_bytes)
        if strategy.captured and not sizing.can_capture(problem):
            continue
        if strategy.stacked and group_size == 1:
            continue
        try:
            check_strategy_supported(strategy, trace)
            _check_stopping_supported(strategy, problem)
            strategy.check_against_eager(problem)
            group_size = _train_remaining_runs(problem, strategy, group_size, results, on_progress)
            return results, Engine(name=strategy.name, group_size=group_size, fallbacks=fallbacks)
        except DivergenceError:
            raise
        except Exception as error:
            fallbacks.append(f"not {strategy.name}: {format_fallback_reason(error)}")
        release_memory()
    _train_remaining_runs(problem, EAGER, 1, results, on_progress)
    return results, Engine(name=problem.loader_class.eager_engine_name, fallbacks=fallbacks)


def check_strategy_supported(strategy: ExecutionStrategy, trace: Trace) -> None:
    if reason := trace.eager_only_reason or (strategy.captured and trace.capture_blocker):
        raise UnsupportedStrategyError(reason)


def _check_stopping_supported(strategy: ExecutionStrategy, problem: TrainingProblem) -> None:
    metric = problem.supervision[0].metric
    uses_host_metric = problem.protocol.early_stopping == "metric" and not metric.compute_stacked
    if strategy.captured and uses_host_metric:
        raise UnsupportedStrategyError(f"the metric {metric.name} has no compute_stacked")


def check_finite(result: RunResult, run: int) -> None:
    if reason := find_divergence(result, f"run {run}"):
        raise DivergenceError(reason)


def find_divergence(result: RunResult, run_name: str) -> str | None:
    """Describe the first loss or output of `result` that is not finite, if there is one."""
    if history := result.training:
        for name, curve in history.curves.items():
            if not math.isfinite(curve[-1]):
                return f"{name} of {run_name} was {curve[-1]} at epoch {history.epochs}"
    return None if np.isfinite(result.logits).all() else f"the outputs of {run_name} are not finite"


def _train_remaining_runs(
    problem: TrainingProblem,
    strategy: ExecutionStrategy,
    group_size: int,
    results: list[RunResult],
    on_progress: ProgressCallback,
) -> int:
    """Append the missing runs to `results`, and return `group_size`, halved on each OOM."""
    while runs := range(len(problem.seeds))[len(results) :][:group_size]:
        try:
            group_results = strategy.train(problem, runs, partial(on_progress, len(results)))
        except Exception as error:
            if len(runs) <= (2 if strategy.stacked else 1) or not is_out_of_memory(error):
                raise
        else:
            if not problem.run_overrides:
                for run, result in zip(runs, group_results, strict=True):
                    check_finite(result, run)
            results += group_results
            continue
        group_size = math.ceil(len(runs) / 2)
        release_memory()
    problem.isolation.check_arrays()
    return group_size


def format_fallback_reason(error: Exception) -> str:
    """Describe the error that ruled out a strategy."""
    if is_out_of_memory(error):
        return "it ran out of memory"
    if isinstance(error, UnsupportedStrategyError):
        return str(error)
    summary = shorten(format_exception_summary(error), 160, placeholder=" …").rstrip(".")
    return summary + format_user_location(error)
