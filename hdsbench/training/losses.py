"""The loss of each replica on its own items, without masks or host reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils.rnn import pad_sequence

from hdsbench.errors import ModelContractError, Unsupported
from hdsbench.tasks import MULTICLASS, MULTILABEL, Target
from hdsbench.training.supervision import Supervision

Loss = Callable[[Tensor], Tensor]
"""Maps logits [replicas, items, outputs] to losses [replicas]."""
ModelLoss = Callable[[Tensor, Tensor], Tensor]
"""Maps the logits and labels of one run's items to a scalar."""
ClassWeight = Sequence[float] | Literal["balanced"] | None


class _StackedLoss(ABC):
    """Replica i has `labels[i]` for the `rows[i]` of its logits, and `class_weights[i]`."""

    @abstractmethod
    def __init__(
        self, rows: Tensor, labels: Sequence[Tensor], class_weights: Sequence[Tensor | None]
    ) -> None: ...

    @abstractmethod
    def __call__(self, logits: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def count_classes(labels: Tensor, output_count: int) -> Tensor:
        """Return the size of each class, with the classes in the last dimension."""


class _CrossEntropy(_StackedLoss):
    """The weighted mean over the items, as in `torch.nn.CrossEntropyLoss`."""

    def __init__(
        self, rows: Tensor, labels: Sequence[Tensor], class_weights: Sequence[Tensor | None]
    ) -> None:
        self.rows = rows[:, None]
        self.labels = pad_sequence(list(labels), batch_first=True)[:, None]
        weights = [
            torch.full(y.shape, -1 / len(y), device=y.device) if w is None else -w[y] / w[y].sum()
            for y, w in zip(labels, class_weights, strict=True)
        ]
        self.weights = pad_sequence(weights, batch_first=True)

    def __call__(self, logits: Tensor) -> Tensor:
        # With few classes, softmax is much faster when they are not the last dimension.
        selected = logits.mT.gather(2, self.rows.expand(-1, logits.shape[2], -1))
        return (selected.log_softmax(1).gather(1, self.labels)[:, 0] * self.weights).sum(1)

    @staticmethod
    def count_classes(labels: Tensor, output_count: int) -> Tensor:
        return labels.bincount(minlength=output_count)


class _BinaryCrossEntropy(_StackedLoss):
    """The weighted mean over all labels that are not missing, across tasks."""

    def __init__(
        self, rows: Tensor, labels: Sequence[Tensor], class_weights: Sequence[Tensor | None]
    ) -> None:
        self.rows = rows[:, :, None]
        self.labels = pad_sequence(list(labels), batch_first=True, padding_value=-1)
        weights = [
            (y >= 0) * (1.0 if w is None else torch.where(y > 0, w[..., 1], w[..., 0]))
            for y, w in zip(labels, class_weights, strict=True)
        ]
        self.weights = pad_sequence(weights, batch_first=True)
        self.weight_sums = self.weights.sum((1, 2))

    def __call__(self, logits: Tensor) -> Tensor:
        selected = logits.gather(1, self.rows.expand(self.labels.shape))
        targets = (self.labels > 0).to(logits.dtype)
        losses = binary_cross_entropy_with_logits(selected, targets, reduction="none")
        return (losses * self.weights).sum((1, 2)) / self.weight_sums

    @staticmethod
    def count_classes(labels: Tensor, output_count: int) -> Tensor:
        return torch.stack([(labels == label).sum(0) for label in range(2)], 1)


LOSSES: dict[Target, type[_StackedLoss]] = {
    MULTICLASS: _CrossEntropy,
    MULTILABEL: _BinaryCrossEntropy,
}


@dataclass(frozen=True, eq=False)
class Objective:
    """The loss that a group of runs minimises in training and monitors in validation."""

    target: Target
    class_weights: Sequence[Tensor | None]
    model_loss: ModelLoss | None

    @classmethod
    def create(
        cls,
        target: Target,
        output_count: int,
        supervision: Sequence[Supervision],
        class_weight_settings: Sequence[ClassWeight],
        model_loss: ModelLoss | None,
    ) -> Self:
        """Derive each replica's class weights from its training labels alone."""
        count_classes = partial(LOSSES[target].count_classes, output_count=output_count)
        class_weights = [
            None if setting is None else _compute_weights(setting, count_classes(run.train_labels))
            for run, setting in zip(supervision, class_weight_settings, strict=True)
        ]
        return cls(target, class_weights, model_loss)

    def build_loss(self, labels: Sequence[Tensor], rows: Sequence[Tensor] | None = None) -> Loss:
        """Replica i has `labels[i]` for the `rows[i]` of its logits, by default for all rows."""
        rows = rows or [torch.arange(len(y), device=y.device) for y in labels]
        if self.model_loss:
            return partial(_apply_model_loss, self.model_loss, rows, labels)
        return LOSSES[self.target](stack_rows(rows), labels, self.class_weights)


def stack_rows(rows: Sequence[Tensor]) -> Tensor:
    """Stack index vectors, each padded with copies of its first index."""
    length = max(map(len, rows))
    return torch.stack([torch.cat([row, row[:1].expand(length - len(row))]) for row in rows])


def _compute_weights(setting: Sequence[float] | Literal["balanced"], sizes: Tensor) -> Tensor:
    class_count = sizes.shape[-1]
    if setting == "balanced":
        # scikit-learn's formula. A class that is absent from training gets the mean weight of 1.
        present_count = (sizes > 0).sum(-1, keepdim=True)
        return torch.where(sizes > 0, sizes.sum(-1, keepdim=True) / (present_count * sizes), 1)
    if len(setting) != class_count:
        raise Unsupported(
            f"class_weight has {len(setting)} entries, and the dataset has {class_count} classes"
        )
    return torch.tensor(setting, device=sizes.device)


def _apply_model_loss(
    loss: ModelLoss, rows: Sequence[Tensor], labels: Sequence[Tensor], logits: Tensor
) -> Tensor:
    # One call per replica, so the loss sees no padding and may compare items with each other.
    losses = [
        loss(run_logits.index_select(0, run_rows), run_labels)
        for run_logits, run_rows, run_labels in zip(logits, rows, labels, strict=True)
    ]
    if not isinstance(losses[0], Tensor) or losses[0].dim():
        actual = (
            list(losses[0].shape) if isinstance(losses[0], Tensor) else type(losses[0]).__name__
        )
        raise ModelContractError(f"The model's loss must return a scalar tensor, not {actual}.")
    return torch.stack(losses)
