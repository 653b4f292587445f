"""The main metric of each replica on its validation items, for `--early-stopping metric`."""

from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hdsbench.tasks import MULTILABEL, Target
from hdsbench.training.losses import stack_rows
from hdsbench.training.supervision import Supervision


class ValidationScorer:
    """Replica i has its validation items in the `rows[i]` of its logits.

    A metric without `compute_stacked` is evaluated on the host, which prevents capture.
    """

    def __init__(
        self, target: Target, supervision: Sequence[Supervision], rows: Sequence[Tensor]
    ) -> None:
        self._target, self._supervision, self._rows = target, supervision, stack_rows(rows)
        labels = [run.val_labels.long() for run in supervision]
        self._labels = pad_sequence(labels, batch_first=True, padding_value=-1)

    def __call__(self, logits: Tensor) -> Tensor:
        """Return float64 scores [replicas]. Higher is better, and an undefined score is NaN."""
        logits = logits.take_along_dim(self._rows[:, :, None], 1).double()
        metric = self._supervision[0].metric
        if metric.compute_stacked is None:
            return logits.new_tensor(list(map(_score_on_host, self._supervision, logits)))
        if self._target is not MULTILABEL:
            return metric.sign * metric.compute_stacked(self._labels, logits.softmax(2))
        # Each task of each replica is one binary problem.
        positive = logits.mT.flatten(0, 1).sigmoid()
        probabilities = torch.stack([1 - positive, positive], 2)
        scores = metric.compute_stacked(self._labels.mT.flatten(0, 1), probabilities)
        return metric.sign * scores.view(len(logits), -1).nanmean(1)


def _score_on_host(run: Supervision, padded_logits: Tensor) -> float:
    with suppress(ValueError):
        return run.validate(padded_logits[: len(run.val)])
    return torch.nan
