"""The metrics of many runs at once, without reading from the device.

`labels` is [runs, items], with -1 for padding, and `probabilities` is [runs, items, classes].
A division of zero by zero gives the NaN that marks an undefined score.
"""

import torch
from torch import Tensor


def compute_accuracy(labels: Tensor, probabilities: Tensor) -> Tensor:
    correct_counts = (probabilities.argmax(2) == labels).sum(1, dtype=probabilities.dtype)
    return 100 * correct_counts / (labels >= 0).sum(1)


def compute_macro_f1(labels: Tensor, probabilities: Tensor) -> Tensor:
    predicted = probabilities.argmax(2).masked_fill(labels < 0, -1)
    is_actual, is_predicted = (_encode_one_hot(y, probabilities) for y in (labels, predicted))
    true_positives = (is_actual & is_predicted).sum(2, dtype=probabilities.dtype)
    return 100 * (2 * true_positives / (is_actual.sum(2) + is_predicted.sum(2))).nanmean(1)


def compute_roc_auc(labels: Tensor, probabilities: Tensor) -> Tensor:
    scores, is_positive, is_negative = _split_one_vs_rest(labels, probabilities)
    negative_scores = scores.masked_fill(~is_negative, torch.inf).sort().values
    lower_counts = torch.searchsorted(negative_scores, scores)
    lower_or_equal_counts = torch.searchsorted(negative_scores, scores, right=True)
    wins = ((lower_counts + lower_or_equal_counts) * is_positive).sum(2, dtype=scores.dtype) / 2
    return 100 * (wins / (is_positive.sum(2) * is_negative.sum(2))).nanmean(1)


def compute_average_precision(labels: Tensor, probabilities: Tensor) -> Tensor:
    scores, is_positive, is_negative = _split_one_vs_rest(labels, probabilities)

    def count_at_or_above(mask: Tensor) -> Tensor:
        sorted_scores = scores.masked_fill(~mask, -torch.inf).sort().values
        return (scores.shape[2] - torch.searchsorted(sorted_scores, scores)).to(scores.dtype)

    precisions = count_at_or_above(is_positive) / count_at_or_above(is_positive | is_negative)
    means = precisions.masked_fill(~is_positive, torch.nan).nanmean(2)
    return 100 * means.masked_fill(~is_negative.any(2), torch.nan).nanmean(1)


def _encode_one_hot(labels: Tensor, probabilities: Tensor) -> Tensor:
    """Return a boolean tensor [runs, classes, items]."""
    classes = torch.arange(probabilities.shape[2], device=labels.device)
    return labels[:, None] == classes[:, None]


def _split_one_vs_rest(labels: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the scores, positives and negatives of each class, or of class 1 if there are two."""
    first_class = int(probabilities.shape[2] == 2)
    is_positive = _encode_one_hot(labels, probabilities)[:, first_class:]
    is_negative = ~is_positive & (labels >= 0)[:, None]
    return probabilities.mT[:, first_class:].contiguous(), is_positive, is_negative
