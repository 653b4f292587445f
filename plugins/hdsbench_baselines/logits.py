"""Logits of the scikit-learn and propagation baselines, and their model selection criterion."""

from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hdsbench import Supervision

Labels = NDArray[np.int64]
Scores = NDArray[np.float64]

# Logits must be finite. The softmax of this one is exactly 0.
ABSENT_CLASS_LOGIT = -1e4


def make_logits(scores: Scores, train_classes: Labels, class_count: int) -> Tensor:
    """Return log-probabilities [items, class_count] from logits [items, train_classes].

    One-dimensional `scores` are the log-odds of the second class, as in scikit-learn.
    """
    if scores.ndim == 1:
        scores = np.stack([np.zeros_like(scores), scores], 1)
    logits = torch.full((len(scores), class_count), ABSENT_CLASS_LOGIT, dtype=torch.float64)
    logits[:, train_classes] = torch.from_numpy(scores).log_softmax(1)
    return logits


def score_candidate(val_logits: Tensor, supervision: Supervision) -> tuple[float, float]:
    """Return a sort key, where higher is better: the main metric, then the log-likelihood."""
    log_likelihood = float(val_logits.gather(1, supervision.val_labels.cpu()[:, None]).sum())
    # The metric may be undefined, as ROC-AUC is on validation items of one class.
    with suppress(ValueError):
        return supervision.validate(val_logits), log_likelihood
    return 0.0, log_likelihood
