"""Multinomial logistic regression on an item's features, with scikit-learn's L-BFGS.

    minimise  Σᵢ -log softmax(zᵢ W + b)[yᵢ] + (α/2) ‖W‖²,      z = (x - μ) / σ

μ and σ are a column's mean and standard deviation on the training items. A column that is mostly
zero there has μ = 0 and σ = the root mean square of its other values: z-scores would magnify rare
words and make the table dense. α is selected from `alphas` on the validation items.
"""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from hdsbench import Model, Supervision
from hdsbench_baselines.logits import Labels, Scores, make_logits, score_candidate
from hdsbench_baselines.tabular import Table, TabularClassifier

DEFAULT_ALPHAS = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)
MAX_ITERATIONS = 300
MAX_SPARSE_DENSITY = 0.2


@dataclass
class Logistic(TabularClassifier):
    alphas: Annotated[Sequence[PositiveFloat], Field(min_length=1)] = DEFAULT_ALPHAS
    balanced: bool = False

    def fit_estimator(
        self, x: Table, labels: Labels, val_x: Table, supervision: Supervision
    ) -> dict[str, Any]:
        nonzero_counts = np.count_nonzero(x, axis=0)
        is_centered = 2 * nonzero_counts > len(x)
        self.center = np.where(is_centered, x.mean(0, dtype=np.float64), 0).astype(np.float32)
        deviations = x - self.center
        squares = np.einsum("ij,ij->j", deviations, deviations, dtype=np.float64)
        value_counts = np.where(is_centered, len(x), nonzero_counts)
        self.scale = np.sqrt(squares / value_counts).astype(np.float32)
        z, val_z = self._scale_rows(x), self._scale_rows(val_x)
        if value_counts.sum() < MAX_SPARSE_DENSITY * x.size:
            z = csr_array(z)
        z = z.astype(np.float64)

        def score_estimator(estimator: LogisticRegression) -> tuple[float, float]:
            scores = estimator.decision_function(val_z).astype(np.float64)
            logits = make_logits(scores, self.train_classes, self.out_features)
            return score_candidate(logits, supervision)

        estimator = LogisticRegression(
            class_weight="balanced" if self.balanced else None,
            max_iter=MAX_ITERATIONS,
            warm_start=True,
        )
        regularization_path = (
            deepcopy(estimator.set_params(alpha=alpha).fit(z, labels))
            for alpha in sorted(self.alphas, reverse=True)
        )
        # A fit that reaches MAX_ITERATIONS is a valid candidate too.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.estimator = max(regularization_path, key=score_estimator)
        return {"alpha": self.estimator.alpha}

    def compute_scores(self, x: Table) -> Scores:
        return self.estimator.decision_function(self._scale_rows(x).astype(np.float64))

    def _scale_rows(self, x: Table) -> Table:
        return (x - self.center) / self.scale


MODEL = Model(
    "logistic",
    Logistic,
    description="Logistic regression that ignores the edges",
    groups=["baselines"],
    tasks=["node", "graph"],
    uses_graph=False,
    space={"balanced": [False, True]},
)
