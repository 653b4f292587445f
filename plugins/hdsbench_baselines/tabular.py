"""The base class of the scikit-learn baselines, which see one row of a table for each item."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
from torch import Tensor

from hdsbench import Graph, Supervision, precomputed
from hdsbench_baselines.logits import Labels, Scores, make_logits

Table = NDArray[np.float32]
ColumnIndices = NDArray[np.intp]

PREDICTION_CHUNK_ELEMENTS = 2**22
# A smaller training table gets one thread: on busy cores, OpenMP's barriers slow it tenfold.
MIN_PARALLEL_ELEMENTS = 2**20
# A column whose range is below this fraction of its magnitude varies by rounding error only.
CONSTANT_TOLERANCE = 1e-6


def pool_nodes(graph: Graph, h: Tensor) -> Tensor:
    """Return `h` on a node task, and each graph's sum, mean and maximum of it on a graph task."""
    if graph.batch is None:
        return h
    return torch.cat([graph.pool(h, how) for how in ("sum", "mean", "max")], 1)


@precomputed
def pool_features(graph: Graph) -> Tensor:
    return pool_nodes(graph, graph.x)


@dataclass
class TabularClassifier(ABC):
    """Fits on the CPU. If no column varies or there is one class, it predicts the class prior."""

    in_features: int
    out_features: int

    def get_column_blocks(self, graph: Graph) -> list[Tensor]:
        """Return the table as tensors [items, width], to be concatenated by column."""
        return [graph.x if graph.batch is None else pool_features(graph)]

    def select_columns(self, x: Table, labels: Labels) -> ColumnIndices:
        """Return the indices of the columns to use, based on the training rows `x`."""
        column_minima, column_maxima = x.min(0), x.max(0)
        magnitudes = np.maximum(column_maxima, -column_minima)
        return np.flatnonzero(column_maxima - column_minima > CONSTANT_TOLERANCE * magnitudes)

    @abstractmethod
    def fit_estimator(
        self, x: Table, labels: Labels, val_x: Table, supervision: Supervision
    ) -> dict[str, Any]:
        """Fit the estimator, and return the selected hyperparameters."""

    @abstractmethod
    def compute_scores(self, x: Table) -> Scores:
        """Return the estimator's decision function for the rows `x`."""

    def fit(self, graph: Graph, supervision: Supervision) -> dict[str, Any]:
        x, labels = self._get_rows(graph, supervision.train), supervision.train_labels.cpu().numpy()
        self.train_classes, self.class_counts = np.unique(labels, return_counts=True)
        self.columns = self.select_columns(x, labels)
        self.is_constant = len(self.train_classes) == 1 or not len(self.columns)
        if self.is_constant:
            return {"columns": 0}
        x, val_x = x[:, self.columns], self._get_rows(graph, supervision.val)[:, self.columns]
        self.thread_count = torch.get_num_threads() if x.size >= MIN_PARALLEL_ELEMENTS else 1
        # scikit-learn's OpenMP and BLAS libraries are not torch's, and ignore its thread count.
        self.thread_pools = ThreadpoolController()
        with self.thread_pools.limit(limits=self.thread_count):
            hyperparameters = self.fit_estimator(x, labels, val_x, supervision)
        return {"columns": len(self.columns)} | hyperparameters

    def predict(self, graph: Graph, nodes: Tensor) -> Tensor:
        if self.is_constant:
            scores = np.tile(np.log(self.class_counts), (len(nodes), 1))
        else:
            width = sum(block.shape[1] for block in self.get_column_blocks(graph))
            chunks = nodes.split(max(PREDICTION_CHUNK_ELEMENTS // width, 1))
            tables = (self._get_rows(graph, chunk)[:, self.columns] for chunk in chunks)
            with self.thread_pools.limit(limits=self.thread_count):
                scores = np.concatenate([self.compute_scores(x) for x in tables])
        return make_logits(scores, self.train_classes, self.out_features)

    def _get_rows(self, graph: Graph, items: Tensor) -> Table:
        blocks = [block.index_select(0, items).cpu() for block in self.get_column_blocks(graph)]
        return torch.cat(blocks, 1).numpy()
