"""Scattering moments as a scikit-learn transformer."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, Self, get_args

import networkx
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hdsbench import Graph, GraphData
from hdsbench_scattering.moments import MOMENT_NAMES, Moments, compute_scattering_moments
from hdsbench_scattering.signals import Signal, select_default_signals
from hdsbench_scattering.transform import list_increasing_paths


class ScatteringMoments(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Transforms a list of graphs into GS-SVM's features, neither scaled nor reduced.

    A graph is a PyG `Data`, a NetworkX graph or an adjacency matrix. Only `Data` has node features.

    Args:
        scales: The number of wavelet scales, from 1 to 10.
        moments: "normalized" for the mean, variance, skewness and kurtosis, or "unnormalized"
            for the sums of the first four absolute powers.
        signals: Any of "features", "eccentricity", "degree" and "clustering". By default, `fit`
            selects them by the paper's rule.
        device: The torch device of the computation. "auto" selects a GPU if there is one.

    Attributes:
        signals_: The signals that `transform` uses.
        width_: The number of node features seen in `fit`.
    """

    def __init__(
        self,
        scales: int = 5,
        moments: Moments = "normalized",
        signals: Sequence[Signal] = (),
        device: str = "auto",
    ) -> None:
        self.scales, self.moments, self.signals, self.device = scales, moments, signals, device

    def fit(self, graphs: Iterable[Any], y: object = None) -> Self:
        """Select the signals for `graphs`, and return this transformer. `y` is ignored.

        Raises:
            ValueError: A parameter or a graph is invalid.
        """
        requested_signals: Any = (
            (self.signals,) if isinstance(self.signals, str) else tuple(self.signals)
        )
        if not set(requested_signals) <= set(get_args(Signal)):
            raise ValueError(f"signals must be among {get_args(Signal)}, not {self.signals!r}.")
        if self.moments not in MOMENT_NAMES or self.scales not in range(1, 11):
            raise ValueError(f"moments must be in {get_args(Moments)}, and scales from 1 to 10.")
        graph = _batch_graphs(graphs, torch.device("cpu"))
        self.signals_ = requested_signals or select_default_signals(graph)
        self.width_ = graph.x.shape[1]
        return self

    def transform(self, graphs: Iterable[Any]) -> NDArray[np.float64]:
        """Return the moments of `graphs`, [graphs, signals × paths × 4].

        Raises:
            ValueError: A graph is invalid, or its number of features differs from that in `fit`.
        """
        check_is_fitted(self)
        default_device = "cuda" if torch.cuda.is_available() else "cpu"
        device = torch.device(default_device if self.device == "auto" else self.device)
        graph = _batch_graphs(graphs, device)
        width = graph.x.shape[1] if graph.has_features else 0
        if "features" in self.signals_ and width != self.width_:
            raise ValueError(
                f"signals includes 'features', but these graphs have {width} features."
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            features = compute_scattering_moments(graph, self.scales, self.moments, self.signals_)
        return features.cpu().numpy()

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the name of each output column, such as degree_psi1_psi3_mean."""
        feature_names = [f"x{column}" for column in range(self.width_)]
        signals: list[str] = []
        for name in self.signals_:
            signals += feature_names if name == "features" else [name]
        paths = ["".join(f"_psi{j}" for j in path) for path in list_increasing_paths(self.scales)]
        columns = product(signals, paths, MOMENT_NAMES[self.moments])
        return np.array([f"{signal}{path}_{moment}" for signal, path, moment in columns], object)


def _batch_graphs(graphs: Iterable[Any], device: torch.device) -> Graph:
    if isinstance(graphs, networkx.Graph) or hasattr(type(graphs), "edge_stores"):
        raise ValueError("graphs must be a list of graphs, even if there is only one.")
    if not (graph_arrays := [_convert_graph(graph) for graph in graphs]):
        raise ValueError("There are no graphs.")
    sizes, edge_indices, weights, features = zip(*graph_arrays, strict=True)
    if 0 in sizes:
        raise ValueError(f"Graph {sizes.index(0)} has no node.")
    if len({None if x is None else x.shape[1] for x in features}) > 1:
        raise ValueError("All graphs must have the same number of features.")
    offsets = np.cumsum([0, *sizes[:-1]])
    shifted_edges = [edges + offset for edges, offset in zip(edge_indices, offsets, strict=True)]
    all_weights = np.concatenate(weights)
    data = GraphData(
        None if features[0] is None else np.concatenate(features),
        np.concatenate(shifted_edges, 1),
        np.repeat(np.arange(len(sizes)), sizes),
        np.zeros(len(sizes), int),
        edge_weight=None if (all_weights == 1).all() else all_weights,
    )
    return Graph.from_data(data, device)


def _convert_graph(graph: Any) -> tuple[int, NDArray[np.int64], NDArray[Any], NDArray[Any] | None]:
    """Return the node count, edge index, edge weights and node features of `graph`."""
    if hasattr(graph, "edge_index"):
        edges = graph.edge_index.numpy(force=True)
        weights = getattr(graph, "edge_weight", None)
        weights = np.ones(edges.shape[1]) if weights is None else weights.numpy(force=True)
        x = None if graph.x is None else graph.x.numpy(force=True).reshape(graph.num_nodes, -1)
        return graph.num_nodes, edges, weights, x
    is_networkx = isinstance(graph, networkx.Graph)
    matrix = coo_array(networkx.to_scipy_sparse_array(graph) if is_networkx else graph)
    if matrix.shape != matrix.shape[:1] * 2:
        raise ValueError(f"An adjacency matrix must be square, not {matrix.shape}.")
    return matrix.shape[0], np.array([matrix.row, matrix.col], np.int64), matrix.data, None
