"""What is predicted: the level of the labelled items, and the type of their target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from hdsbench.errors import DataError

Level = Literal["node", "graph"]
LEVELS: tuple[Level, ...] = get_args(Level)

Labels = NDArray[Any]
"""Class indices [items] as int64, or binary labels [items, tasks] as int8. -1 is no label."""
Probabilities = NDArray[np.float64]
ScoreFunction = Callable[[Labels, Probabilities], float]


@dataclass(frozen=True)
class Target(ABC):
    """The type of a dataset's labels, and how a model's logits [items, outputs] relate to them."""

    output_noun: ClassVar[str]

    @abstractmethod
    def validate_labels(self, y: NDArray[Any], level: Level) -> Labels:
        """Return `y` in this target's dtype. Raises DataError for a value out of range."""

    @abstractmethod
    def count_outputs(self, y: Labels) -> int:
        """Return the number of logits that a model outputs for an item."""

    @abstractmethod
    def get_strata(self, y: Labels) -> NDArray[np.int64]:
        """Return the stratum of each item for splitting, with -1 for an item without any label."""

    @abstractmethod
    def compute_statistics(self, y: Labels) -> dict[str, Any]:
        """Return the label statistics that a record stores."""

    @abstractmethod
    def to_probabilities(self, logits: NDArray[np.floating]) -> Probabilities:
        """Return the probability of each output, [items, outputs]."""

    @abstractmethod
    def to_predictions(self, logits: NDArray[np.floating]) -> Labels:
        """Return the predicted labels, in the shape of `y`."""

    @abstractmethod
    def score(self, compute: ScoreFunction, y: Labels, probabilities: Probabilities) -> float:
        """Apply a single-label metric. Raises ValueError if the score is undefined."""


class Multiclass(Target):
    """One class for each item."""

    output_noun = "class"

    def validate_labels(self, y: NDArray[Any], level: Level) -> Labels:
        if y.min() < -1 or not 0 <= y.max() < len(y):
            raise DataError(
                f"y must number its classes from 0, with -1 where a {level} has no label."
            )
        return y.astype(np.int64)

    def count_outputs(self, y: Labels) -> int:
        return int(y.max()) + 1

    def get_strata(self, y: Labels) -> NDArray[np.int64]:
        return y

    def compute_statistics(self, y: Labels) -> dict[str, Any]:
        return {"class_sizes": np.bincount(y[y >= 0]).tolist()}

    def to_probabilities(self, logits: NDArray[np.floating]) -> Probabilities:
        weights = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    def to_predictions(self, logits: NDArray[np.floating]) -> Labels:
        return logits.argmax(1)

    def score(self, compute: ScoreFunction, y: Labels, probabilities: Probabilities) -> float:
        return compute(y, probabilities)


class Multilabel(Target):
    """Several binary tasks for each item. A score is the mean over the tasks that define it."""

    output_noun = "binary task"

    def validate_labels(self, y: NDArray[Any], level: Level) -> Labels:
        if y.min() < -1 or y.max() != 1:
            raise DataError("A y with several tasks must hold 0 and 1, and -1 for no label.")
        return y.astype(np.int8)

    def count_outputs(self, y: Labels) -> int:
        return y.shape[1]

    def get_strata(self, y: Labels) -> NDArray[np.int64]:
        return y.max(1).astype(np.int64)

    def compute_statistics(self, y: Labels) -> dict[str, Any]:
        return {
            "binary_tasks": y.shape[1],
            "missing_labels": int((y < 0).sum()),
            "class_sizes": [int((y == label).sum()) for label in range(2)],
        }

    def to_probabilities(self, logits: NDArray[np.floating]) -> Probabilities:
        return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))

    def to_predictions(self, logits: NDArray[np.floating]) -> Labels:
        return logits > 0

    def score(self, compute: ScoreFunction, y: Labels, probabilities: Probabilities) -> float:
        scores = []
        for task_labels, positive in zip(y.T, probabilities.T, strict=True):
            if (is_labelled := task_labels >= 0).any():
                binary = np.stack([1 - positive[is_labelled], positive[is_labelled]], 1)
                with suppress(ValueError):
                    scores.append(compute(task_labels[is_labelled].astype(np.int64), binary))
        if not scores:
            raise ValueError("it is defined on none of the tasks")
        return float(np.mean(scores))


MULTICLASS, MULTILABEL = Multiclass(), Multilabel()


def infer_target(y: Labels) -> Target:
    """Return the target type that the shape of `y` implies."""
    return MULTILABEL if y.ndim == 2 else MULTICLASS


@dataclass(frozen=True)
class Task:
    """A prediction task. `level` selects the loader and the head, and `target` the loss."""

    level: Level
    target: Target
