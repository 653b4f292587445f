"""Gradient-boosted trees (Friedman 2001) on an item's features, with scikit-learn's histograms.

    F₀ = log prior,      Fₘ = Fₘ₋₁ + η fₘ(x),      a leaf of fₘ = -Σ gᵢ / (Σ hᵢ + λ)

g and h are the cross-entropy's first and second derivatives at Fₘ₋₁, η is `learning_rate` and λ is
`l2`. A round has one tree for each class, or one for two classes. Boosting stops when PATIENCE
rounds lower the validation loss by less than MIN_IMPROVEMENT. The round of lowest loss predicts.

A tree's cost grows with columns × bins, so a wide table is reduced to the `max_columns` columns
with the largest ANOVA F statistic on the training items.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

# Imported eagerly: the time and memory of a lazy import would count in the model's cost profile.
from sklearn.ensemble import HistGradientBoostingClassifier

from hdsbench import Count, Model, Supervision
from hdsbench_baselines.logits import Labels, Scores
from hdsbench_baselines.tabular import ColumnIndices, Table, TabularClassifier

PATIENCE, MIN_IMPROVEMENT = 10, 1e-3
# The leaf size is capped so that a class of mean size fills at least this many leaves.
MIN_LEAVES_PER_CLASS = 8


def compute_explained_variance(x: Table, labels: Labels) -> Scores:
    """Return the fraction of each column's variance between classes, which is monotonic in F."""
    deviations = x - x.mean(0, dtype=np.float64).astype(np.float32)
    between_class_squares = sum(
        count * deviations[labels == label].mean(0, dtype=np.float64) ** 2
        for label, count in zip(*np.unique(labels, return_counts=True), strict=True)
    )
    return between_class_squares / np.einsum("ij,ij->j", deviations, deviations, dtype=np.float64)


@dataclass
class Boosting(TabularClassifier):
    learning_rate: PositiveFloat = 0.1
    max_rounds: Count = 300
    max_leaves: Annotated[int, Field(ge=2)] = 7
    min_leaf_size: Count = 20
    l2: NonNegativeFloat = 1.0
    column_fraction: Annotated[float, Field(gt=0, le=1)] = 0.3
    max_columns: Count = 500
    bins: Annotated[int, Field(ge=2, le=255)] = 63

    def get_leaf_size(self, labels: Labels) -> int:
        """Return `min_leaf_size`, reduced if the classes are too small to allow a split."""
        mean_class_size = len(labels) // len(self.train_classes)
        return max(min(self.min_leaf_size, mean_class_size // MIN_LEAVES_PER_CLASS), 1)

    def select_columns(self, x: Table, labels: Labels) -> ColumnIndices:
        columns = super().select_columns(x, labels)
        # A split needs at least one leaf size of non-zero values on one side.
        columns = columns[np.count_nonzero(x, axis=0)[columns] >= self.get_leaf_size(labels)]
        if len(columns) <= self.max_columns:
            return columns
        ranking = np.argsort(-compute_explained_variance(x[:, columns], labels), kind="stable")
        return np.sort(columns[ranking[: self.max_columns]])

    def fit_estimator(
        self, x: Table, labels: Labels, val_x: Table, supervision: Supervision
    ) -> dict[str, Any]:
        val_labels = supervision.val_labels.cpu().numpy()
        # scikit-learn rejects a validation class that is absent from training.
        is_train_class = np.isin(val_labels, self.train_classes)
        uses_early_stopping = bool(is_train_class.any())
        validation = {}
        if uses_early_stopping:
            validation = {"X_val": val_x[is_train_class], "y_val": val_labels[is_train_class]}
        # Unused bins cost as much as used ones, and a binary column needs two.
        distinct_counts = 1 + np.count_nonzero(np.diff(np.sort(x, axis=0), axis=0), axis=0)
        # Without a random_state it draws from NumPy's global generator, which has the run's seed.
        self.estimator = HistGradientBoostingClassifier(
            learning_rate=self.learning_rate,
            max_iter=self.max_rounds,
            max_leaf_nodes=self.max_leaves,
            min_samples_leaf=self.get_leaf_size(labels),
            l2_regularization=self.l2,
            max_features=self.column_fraction,
            max_bins=min(self.bins, int(distinct_counts.max())),
            early_stopping=uses_early_stopping,
            n_iter_no_change=PATIENCE,
            tol=MIN_IMPROVEMENT,
        ).fit(x, labels, **validation)
        # validation_score_ is the negative loss, and starts with that of the prior.
        scores = self.estimator.validation_score_[1:]
        self.rounds = int(scores.argmax()) + 1 if uses_early_stopping else self.max_rounds
        return {"rounds": self.rounds}

    def compute_scores(self, x: Table) -> Scores:
        scores = next(islice(self.estimator.staged_decision_function(x), self.rounds - 1, None))
        return scores.ravel() if len(self.train_classes) == 2 else scores


SPACE = {
    "learning_rate": [0.03, 0.1, 0.3],
    "max_leaves": [4, 7, 15, 31, 63],
    "min_leaf_size": [1, 5, 20, 50],
    "l2": [0.0, 1.0, 10.0],
    "column_fraction": [0.1, 0.3, 1.0],
    "max_columns": [250, 500, 2000],
}

MODEL = Model(
    "boosting",
    Boosting,
    description="Gradient-boosted trees that ignore the edges",
    groups=["baselines"],
    tasks=["node", "graph"],
    uses_graph=False,
    space=SPACE,
)
