import numpy as np
from numpy.typing import NDArray


def compute_worst_recall(labels: NDArray[np.int64], probabilities: NDArray[np.float64]) -> float:
    """Return the lowest per-class recall, in percent."""
    is_correct = probabilities.argmax(1) == labels
    return 100 * float(min(is_correct[labels == label].mean() for label in np.unique(labels)))
