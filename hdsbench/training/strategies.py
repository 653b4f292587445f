"""Execution strategies for a group of runs, and the check of each against eager execution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from hdsbench.messages import RunResult
from hdsbench.training.capture import CapturedEpoch
from hdsbench.training.loaders import Loader
from hdsbench.training.problem import TrainingProblem
from hdsbench.training.randomness import DisabledDropout, get_host_rng_states
from hdsbench.training.replicas import UnsupportedStrategyError, find_first_difference
from hdsbench.training.trainer import Trainer

# Reading the stop flags from a GPU drains its queue, so it is done only at this interval.
GPU_SYNC_INTERVAL_EPOCHS = 10
CHECK_EPOCHS = 3
CHECK_TOLERANCE = 2e-3
# With the default ε, a gradient of pure rounding error (a bias before BatchNorm) makes a full step.
CHECK_ADAM_EPS = 1e-4


@dataclass(frozen=True)
class ExecutionStrategy:
    """`stacked` runs are one vmapped model, and a `captured` epoch is replayed as a CUDA graph."""

    name: str
    stacked: bool
    captured: bool

    def supports_loader(self, loader_class: type[Loader]) -> bool:
        return (loader_class.is_stackable or not self.stacked) and (
            loader_class.has_static_shape or not self.captured
        )

    def train(
        self,
        problem: TrainingProblem,
        runs: Sequence[int],
        on_epoch: Callable[[int], None] | None = None,
    ) -> list[RunResult]:
        """Train `runs` until each has stopped. `on_epoch` gets the number of finished epochs."""
        problem.isolation.restore()
        groups = [runs] if self.stacked else [[run] for run in runs]
        trainers = [Trainer(problem, group) for group in groups]
        rng_states = get_host_rng_states()
        run_epoch = {
            trainer: CapturedEpoch(trainer) if self.captured else trainer.run_epoch
            for trainer in trainers
        }
        is_asynchronous = problem.graph.x.is_cuda and problem.loader_class.has_static_shape
        sync_interval = GPU_SYNC_INTERVAL_EPOCHS if is_asynchronous else 1
        active_trainers, epoch, max_epochs = trainers, 0, problem.protocol.epochs
        while active_trainers and epoch < max_epochs:
            for _ in range(min(sync_interval, max_epochs - epoch)):
                for trainer in active_trainers:
                    run_epoch[trainer]()
                    trainer.update_test_logits()
                epoch += 1
            if is_asynchronous:
                torch.cuda.synchronize()
            active_trainers = [t for t in active_trainers if t.stopping.active.any()]
            if on_epoch:
                on_epoch(epoch)
        if self.stacked or self.captured:
            check_no_shared_state(problem, rng_states)
        return [result for trainer in trainers for result in trainer.get_run_results()]

    def check_against_eager(
        self, problem: TrainingProblem, reference: TrainingProblem | None = None
    ) -> None:
        """Raise UnsupportedStrategyError unless the first epochs, without dropout, equal eager.

        The eager side trains `reference`, by default `problem` itself.
        """
        epoch_limits = {"epochs": CHECK_EPOCHS, "min_epochs": CHECK_EPOCHS}
        protocol = problem.protocol.model_copy(update=epoch_limits)
        shorten = partial(replace, protocol=protocol, adam_eps=CHECK_ADAM_EPS)
        problem, reference = shorten(problem), shorten(reference or problem)
        # Compare the last run: vmap uses replica 0 as the template module, so state outside the
        # parameters and buffers is wrong only in the other replicas.
        runs = sorted({0, len(problem.seeds) - 1})
        with DisabledDropout():
            actual_arrays = _get_compared_arrays(self.train(problem, runs)[-1])
            expected_arrays = _get_compared_arrays(EAGER.train(reference, runs[-1:])[0])
        for actual, expected in zip(actual_arrays, expected_arrays, strict=True):
            tolerance = CHECK_TOLERANCE * np.abs(expected).max()
            if actual.shape != expected.shape or not np.abs(actual - expected).max() <= tolerance:
                raise UnsupportedStrategyError(
                    f"its first {CHECK_EPOCHS} epochs differ from eager ones"
                )


STACKED_CAPTURED = ExecutionStrategy("stacked+captured", stacked=True, captured=True)
CAPTURED = ExecutionStrategy("captured", stacked=False, captured=True)
STACKED = ExecutionStrategy("stacked", stacked=True, captured=False)
EAGER = ExecutionStrategy("eager", stacked=False, captured=False)
# In order of preference.
FAST_STRATEGIES = (STACKED_CAPTURED, CAPTURED, STACKED)


def check_no_shared_state(problem: TrainingProblem, rng_states: dict[str, bytes]) -> None:
    """Raise UnsupportedStrategyError if the runs used state that only eager execution isolates."""
    if generator := find_first_difference(rng_states, get_host_rng_states()):
        raise UnsupportedStrategyError(
            f"{generator} changes in training, and runs would share its draws"
        )
    if reason := find_shared_state(problem):
        raise UnsupportedStrategyError(reason)


def find_shared_state(problem: TrainingProblem) -> str | None:
    """Restore the model's Python state, and describe the first part of it that had changed."""
    path = problem.isolation.restore()
    return f"it changes {path}, which runs would share" if path else None


def _get_compared_arrays(result: RunResult) -> list[np.ndarray]:
    assert result.training is not None
    return [result.logits, *map(np.array, result.training.curves.values())]
