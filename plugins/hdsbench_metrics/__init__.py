"""Accuracy, macro-F1, ROC-AUC and average precision, in percent.

They equal scikit-learn's, whose input validation would take longer than training a small model.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import hdsbench
from hdsbench_metrics import stacked

Labels = NDArray[np.int64]
Probabilities = NDArray[np.float64]


def compute_accuracy(labels: Labels, probabilities: Probabilities) -> float:
    return 100 * float(np.mean(probabilities.argmax(1) == labels))


def compute_macro_f1(labels: Labels, probabilities: Probabilities) -> float:
    """Return the mean F1 of the classes that occur among the labels or the predictions."""
    predicted, class_count = probabilities.argmax(1), probabilities.shape[1]
    true_positives = np.bincount(labels[labels == predicted], minlength=class_count)
    occurrences = np.bincount(np.concatenate([labels, predicted]), minlength=class_count)
    is_present = occurrences > 0
    return 100 * float(np.mean(2 * true_positives[is_present] / occurrences[is_present]))


def compute_roc_auc(labels: Labels, probabilities: Probabilities) -> float:
    return _average_one_vs_rest(_compute_binary_roc_auc, labels, probabilities)


def compute_average_precision(labels: Labels, probabilities: Probabilities) -> float:
    return _average_one_vs_rest(_compute_binary_average_precision, labels, probabilities)


def _average_one_vs_rest(
    compute_score: Callable[[NDArray[np.bool_], Probabilities], float],
    labels: Labels,
    probabilities: Probabilities,
) -> float:
    """Score class 1 if there are two classes, and otherwise average over those in `labels`."""
    present_classes = np.unique(labels)
    if len(present_classes) < 2:
        raise ValueError("it needs labels of two classes")
    positive_classes = present_classes[1:] if probabilities.shape[1] == 2 else present_classes
    scores = [compute_score(labels == label, probabilities[:, label]) for label in positive_classes]
    return 100 * float(np.mean(scores))


def _compute_binary_average_precision(
    is_positive: NDArray[np.bool_], scores: Probabilities
) -> float:
    """Return the mean precision with the threshold at each positive item's score."""
    thresholds = np.sort(scores[is_positive])
    true_positives = len(thresholds) - np.searchsorted(thresholds, thresholds)
    predicted_positives = len(scores) - np.searchsorted(np.sort(scores), thresholds)
    return float(np.mean(true_positives / predicted_positives))


def _compute_binary_roc_auc(is_positive: NDArray[np.bool_], scores: Probabilities) -> float:
    """Return the probability that a positive scores above a negative. A tie counts as half."""
    negative_scores = np.sort(scores[~is_positive])
    lower_counts = np.searchsorted(negative_scores, scores[is_positive], "left")
    lower_or_equal_counts = np.searchsorted(negative_scores, scores[is_positive], "right")
    return float(np.mean(lower_counts + lower_or_equal_counts)) / (2 * len(negative_scores))


@hdsbench.hookimpl
def register_metrics() -> list[hdsbench.Metric]:
    create_metric = partial(hdsbench.Metric, unit="%")
    return [
        create_metric(
            "accuracy",
            compute_accuracy,
            compute_stacked=stacked.compute_accuracy,
            description="Fraction of correct predictions",
        ),
        create_metric(
            "macro-f1",
            compute_macro_f1,
            compute_stacked=stacked.compute_macro_f1,
            description="Mean F1 over the classes",
        ),
        create_metric(
            "roc-auc",
            compute_roc_auc,
            compute_stacked=stacked.compute_roc_auc,
            description="Area under the ROC curve",
        ),
        create_metric(
            "average-precision",
            compute_average_precision,
            compute_stacked=stacked.compute_average_precision,
            description="Area under the precision-recall curve",
        ),
    ]
