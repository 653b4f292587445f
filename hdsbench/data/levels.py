"""The parts of a dataset's analysis that differ between node and graph classification."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hdsbench.data import duplicates
from hdsbench.data.datasets import Data
from hdsbench.data.splits import Indices
from hdsbench.formatting import pluralize
from hdsbench.tasks import Level


@dataclass(frozen=True)
class LevelAnalyzer(ABC):
    """Computes the statistics of `data` that depend on its level."""

    data: Data

    @abstractmethod
    def count_graphs(self) -> int: ...

    @abstractmethod
    def format_graph_count(self) -> str | None:
        """Return the first item of the summary line, or None to omit it."""

    @abstractmethod
    def compute_size_statistics(self, degrees: Indices) -> dict[str, int]:
        """Return the statistics of the individual graphs' sizes."""

    @abstractmethod
    def compute_homophily(self) -> float | None:
        """Return the fraction of edges within a class, or None if it is undefined."""

    @abstractmethod
    def compute_duplicate_statistics(self, adjacency: csr_array) -> dict[str, int]:
        """Return the statistics of duplicate graphs."""

    @abstractmethod
    def find_canonical_indices(self) -> Indices | None:
        """Return the value of `Data.canonical_indices`."""


class _NodeAnalyzer(LevelAnalyzer):
    def count_graphs(self) -> int:
        return 1

    def format_graph_count(self) -> None:
        return None

    def compute_size_statistics(self, degrees: Indices) -> dict[str, int]:
        return {}

    def compute_homophily(self) -> float | None:
        if self.data.is_multilabel:
            return None
        endpoint_labels = self.data.y[self.data.edge_index]
        sources, targets = endpoint_labels[:, (endpoint_labels >= 0).all(0)]
        return round(float((sources == targets).mean()), 4) if sources.size else None

    def compute_duplicate_statistics(self, adjacency: csr_array) -> dict[str, int]:
        return {}

    def find_canonical_indices(self) -> Indices | None:
        return duplicates.find_canonical_nodes(self.data)


class _GraphAnalyzer(LevelAnalyzer):
    def count_graphs(self) -> int:
        return len(self.data.y)

    def format_graph_count(self) -> str:
        return pluralize(self.count_graphs(), "graph")

    def compute_size_statistics(self, degrees: Indices) -> dict[str, int]:
        assert self.data.batch is not None
        node_counts = np.bincount(self.data.batch)
        return {
            "fewest_nodes": int(node_counts.min()),
            "most_nodes": int(node_counts.max()),
            "edgeless_graphs": int((np.bincount(self.data.batch, degrees) == 0).sum()),
        }

    def compute_homophily(self) -> None:
        return None

    def compute_duplicate_statistics(self, adjacency: csr_array) -> dict[str, int]:
        return {"repeated_graphs": duplicates.count_duplicate_graphs(self.data, adjacency)}

    def find_canonical_indices(self) -> None:
        return None


_ANALYZERS: dict[Level, type[LevelAnalyzer]] = {"node": _NodeAnalyzer, "graph": _GraphAnalyzer}


def create_level_analyzer(data: Data) -> LevelAnalyzer:
    return _ANALYZERS[data.level](data)
