"""Label propagation (Zhou et al. 2004): a baseline that uses the edges and not the features.

    F₀ = Y,      Fₖ = α S Fₖ₋₁ + (1 - α) Y,      S = D^-½ A D^-½

Y is the one-hot training labels, and 0 elsewhere. A node's probabilities are its row of F after
`steps` steps, divided by the row's sum, or the class prior if no label reaches it. α is selected
from `alphas` on the validation nodes, whose labels are never propagated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from hdsbench import Count, Graph, Model, Supervision
from hdsbench_baselines.logits import Scores, make_logits, score_candidate

Alpha = Annotated[float, Field(gt=0, lt=1)]

# The prior's weight in every row. It keeps the logit of a class that does not reach a node finite.
PRIOR_WEIGHT = 1e-6


def propagate_labels(graph: Graph, y: Scores, alphas: Sequence[float], steps: int) -> list[Scores]:
    """Return F for each α, from shared powers: F = (1 - α) Σₖ αᵏ Sᵏ Y + α^steps S^steps Y."""
    s = graph.adjacency("symmetric")
    values, rows, cols = (tensor.cpu().numpy() for tensor in (s.values, s.rows, s.cols))
    matrix = csr_array((values.astype(np.float64), (rows, cols)), shape=s.shape)
    sums = [(1 - alpha) * y for alpha in alphas]
    for step in range(1, steps + 1):
        y = matrix @ y
        for alpha, total in zip(alphas, sums, strict=True):
            total += alpha**step * (1 if step == steps else 1 - alpha) * y
    return sums


@dataclass
class LabelPropagation:
    in_features: int
    out_features: int
    alphas: Annotated[Sequence[Alpha], Field(min_length=1)] = (0.1, 0.5, 0.8, 0.9, 0.99)
    steps: Count = 50

    def fit(self, graph: Graph, supervision: Supervision) -> dict[str, Any]:
        classes, labels = np.unique(supervision.train_labels.cpu().numpy(), return_inverse=True)
        y = np.zeros((graph.num_nodes, len(classes)))
        y[supervision.train.cpu().numpy(), labels] = 1
        prior = np.bincount(labels) / len(labels)

        def compute_logits(f: Scores) -> Tensor:
            row_sums = f.sum(1, keepdims=True)
            probabilities = f / np.where(row_sums > 0, row_sums, 1)
            return make_logits(
                np.log(probabilities + PRIOR_WEIGHT * prior), classes, self.out_features
            )

        candidates = propagate_labels(graph, y, self.alphas, self.steps)
        val = supervision.val.cpu().numpy()
        sort_keys = [score_candidate(compute_logits(f[val]), supervision) for f in candidates]
        best_index = sort_keys.index(max(sort_keys))
        self.logits = compute_logits(candidates[best_index])
        return {"alpha": self.alphas[best_index]}

    def predict(self, graph: Graph, nodes: Tensor) -> Tensor:
        return self.logits[nodes.cpu()]


MODEL = Model(
    "label-propagation",
    LabelPropagation,
    description="Label propagation that ignores the features (Zhou et al. 2004)",
    groups=["baselines"],
    space={"steps": [2, 5, 10, 20, 50, 100]},
)
