"""GS-SVM: Gao, Wolf and Hirn, Geometric Scattering for Graph Data Analysis (2019).

An RBF SVM on z-scored scattering moments, with C and γ from the paper's grid. Unlike in the
authors' code, z-scores and principal components are fitted inside each training set, and the folds
are stratified. With `variance` below 1 the grid is the smaller one of their PCA study.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from hdsbench import Graph, KernelSVM, Model, Supervision
from hdsbench_scattering.moments import Moments, compute_scattering_moments
from hdsbench_scattering.node_svm import NodeScatteringSVM
from hdsbench_scattering.reduction import FeatureReducer
from hdsbench_scattering.signals import Signal

GAMMA_GRID = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100)


class ScatteringSVM(KernelSVM):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        scales: Annotated[int, Field(ge=1, le=10)] = 5,
        moments: Moments = "normalized",
        signals: tuple[Signal, ...] = (),
        variance: Annotated[float, Field(gt=0, le=1)] = 1.0,
    ) -> None:
        super().__init__(out_features, scales, moments, signals, variance)
        self.scales, self.moments, self.signals = scales, moments, signals
        self.variance, self.gammas = variance, list(GAMMA_GRID)
        if variance < 1:
            self.c_grid = [c for c in self.c_grid if c >= 0.01]
            self.gammas = [gamma for gamma in self.gammas if gamma <= 0.1]

    def kernels(self, graph: Graph, supervision: Supervision) -> "RBFKernels":
        features = compute_scattering_moments(graph, self.scales, self.moments, self.signals)
        return RBFKernels(features, supervision.train, self.variance, self.gammas)


class RBFKernels:
    def __init__(
        self, features: Tensor, train: Tensor, variance: float, gammas: Sequence[float]
    ) -> None:
        self.features, self.train = features, train
        self.reducer = FeatureReducer(features[train], variance)
        self.choices = [{"gamma": gamma, "dimensions": self.reducer.dimensions} for gamma in gammas]

    def to_train(self, items: Tensor, choices: Sequence[dict[str, Any]]) -> Iterator[Tensor]:
        """Yield the kernel of each γ, from one matrix of squared distances."""
        left, right = (self.reducer.transform(self.features[rows]) for rows in (items, self.train))
        squared_norms = left.square().sum(1, keepdim=True) + right.square().sum(1)
        squared_distances = squared_norms.addmm_(left, right.T, alpha=-2).clamp_(min=0)
        return (torch.exp_(squared_distances * -choice["gamma"]) for choice in choices)


_DESCRIPTION = "Scattering moments and an RBF SVM (Gao et al. 2019); on nodes, our adaptation"

MODEL = Model(
    "gs-svm",
    NodeScatteringSVM,
    description=_DESCRIPTION,
    groups=["scattering"],
    space={"scales": [3, 4, 5], "floor": [0.0, 1.0, 3.0]},
    for_graphs=Model(
        "gs-svm",
        ScatteringSVM,
        tasks=["graph"],
        space={"scales": [3, 4, 5], "moments": ["normalized", "unnormalized"]},
    ),
)
