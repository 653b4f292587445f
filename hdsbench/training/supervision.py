"""The labels that one run may learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from hdsbench.registry.specs import Metric


@dataclass(frozen=True, eq=False)
class Supervision:
    """The labels that a model's `fit` method may use in one run.

    An item is a node in a node task, and a graph in a graph task.

    Attributes:
        train: The indices of the training items.
        train_labels: Their labels, [items], or [items, tasks] for multi-label data.
        val: The indices of the validation items.
        val_labels: Their labels.
        nodes: The sorted indices of all items that `predict` receives, test items included.
        metric: The main metric of the dataset.
        train_folds: Under cross-validation, the folds that `train` consists of. Otherwise empty.
    """

    train: Tensor
    train_labels: Tensor
    val: Tensor
    val_labels: Tensor
    nodes: Tensor
    metric: Metric
    train_folds: Sequence[Tensor] = ()

    def validate(self, logits: Tensor) -> float:
        """Score predictions for the validation items.

        Args:
            logits: The logits of the items in `val`, [items, classes].

        Returns:
            The main metric, negated if necessary so that higher is better.

        Raises:
            ValueError: The metric is undefined on the validation labels.
        """
        score = self.metric.score(self.val_labels.cpu().numpy(), logits.detach().cpu().numpy())
        return self.metric.sign * score

    def rotations(self) -> Iterator[Self]:
        """Iterate over the inner loop of a nested cross-validation.

        Yields:
            A `Supervision` for each fold as the validation set, starting with `val`. Without
            `train_folds` there is only one: an official split's validation items are never
            trained on.
        """
        yield replace(self, train_folds=())
        items, order = torch.cat([self.train, self.val]).sort()
        labels = torch.cat([self.train_labels, self.val_labels])[order]
        for fold in self.train_folds:
            is_val = torch.isin(items, fold)
            yield type(self)(
                train=items[~is_val],
                train_labels=labels[~is_val],
                val=items[is_val],
                val_labels=labels[is_val],
                nodes=self.nodes,
                metric=self.metric,
            )
