"""GS-SVM's signals and moments, against NetworkX and dense powers."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch_geometric.utils import from_networkx

from hdsbench import Graph
from hdsbench_datasets.synthetic import sample_community_graphs
from hdsbench_scattering import ScatteringMoments, moments, signals
from helpers import reference_gs_svm
from helpers.graph_factories import (
    DEGENERATE_GRAPHS,
    create_graph_data,
    create_random_graphs,
    networkx_graphs,
)

STRUCTURAL_SIGNALS = ("eccentricity", "degree", "clustering")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@given(networkx_graphs())
def test_signals_equal_networkx(graphs):
    graph_batch = Graph.from_data(create_graph_data(graphs))
    expected = [
        reference_gs_svm.compute_structural_signals(graph, STRUCTURAL_SIGNALS) for graph in graphs
    ]
    assert_close(signals.compute_signals(graph_batch, STRUCTURAL_SIGNALS), np.concatenate(expected))


def test_eccentricity_with_several_source_chunks(monkeypatch):
    monkeypatch.setattr(signals, "SOURCE_CHUNK_SIZE", 2)
    graph = nx.lollipop_graph(4, 5)
    actual = signals.compute_eccentricity(Graph.from_data(create_graph_data([graph])))
    assert actual.tolist() == list(nx.eccentricity(graph).values())


def test_default_signals_match_paper():
    def select_signals(graphs, features=0):
        return signals.select_default_signals(Graph.from_data(create_graph_data(graphs, features)))

    connected = [nx.path_graph(3), nx.empty_graph(1)]
    assert select_signals(connected) == STRUCTURAL_SIGNALS
    assert select_signals([*connected, nx.empty_graph(2)]) == ("degree", "clustering")
    assert select_signals(connected, features=2) == ("features",)


@pytest.mark.parametrize("moment_type", ["normalized", "unnormalized"])
@given(graphs=networkx_graphs())
def test_moments_equal_dense_powers_and_scipy(moment_type, graphs):
    data = create_graph_data(graphs, features=3)
    signal_names = ("features", *STRUCTURAL_SIGNALS)
    actual = moments.compute_scattering_moments(Graph.from_data(data), 5, moment_type, signal_names)
    for index, graph in enumerate(graphs):
        structural_signals = reference_gs_svm.compute_structural_signals(graph, STRUCTURAL_SIGNALS)
        x = np.hstack([data.x[data.batch == index], structural_signals])
        assert_close(
            actual[index], reference_gs_svm.compute_moments(graph, x, moment_type == "normalized")
        )


def test_moments_are_independent_of_batch_size(monkeypatch, kernel_backend):
    data = create_graph_data(create_random_graphs(12), features=9)
    expected = moments.compute_scattering_moments(Graph.from_data(data), 5, "normalized")
    monkeypatch.setattr(moments, "CPU_BATCH_ELEMENTS", 10)
    actual = moments.compute_scattering_moments(Graph.from_data(data), 5, "normalized")
    torch.testing.assert_close(actual, expected)


def test_degree_wavelets_are_exactly_zero():
    features = ScatteringMoments(signals="degree").fit_transform(create_random_graphs(12))
    assert (features.reshape(12, 16, 4)[:, 1:] == [0, 0, 0, -3]).all()


def test_degenerate_graphs_give_finite_moments():
    features = ScatteringMoments(signals=STRUCTURAL_SIGNALS).fit_transform(DEGENERATE_GRAPHS)
    assert features.shape == (4, 192)
    assert np.isfinite(features).all()


@pytest.mark.parametrize("convert", [from_networkx, nx.to_numpy_array, nx.to_scipy_sparse_array])
def test_transformer_accepts_every_graph_type(convert):
    graphs = create_random_graphs(8)
    expected = [
        reference_gs_svm.compute_moments(
            g, reference_gs_svm.compute_structural_signals(g, STRUCTURAL_SIGNALS[1:])
        )
        for g in graphs
    ]
    assert_close(ScatteringMoments().fit_transform(list(map(convert, graphs))), expected)


def test_transformer_uses_features_and_weights():
    graph, x = nx.karate_club_graph(), np.random.default_rng(0).integers(-3, 3, (34, 2))
    data = from_networkx(graph)
    data.x, data.edge_weight = torch.tensor(x), data.weight
    frame = ScatteringMoments().set_output(transform="pandas").fit_transform([data])
    assert_close(frame.iloc[0], reference_gs_svm.compute_moments(graph, x.astype(float)))
    assert frame["x1_mean"].item() == pytest.approx(x[:, 1].mean())
    assert frame.columns[-1] == "x1_psi4_psi5_kurtosis"


def test_transformer_keeps_fitted_signals():
    fitted = clone(ScatteringMoments(scales=2)).fit([nx.path_graph(3)])
    assert fitted.transform(DEGENERATE_GRAPHS).shape == (4, 3 * 4 * 4)


def test_transformer_works_in_pipeline():
    data = sample_community_graphs()
    pipeline = make_pipeline(ScatteringMoments(), StandardScaler(), SVC())
    assert (
        cross_val_score(pipeline, reference_gs_svm.to_networkx_graphs(data), data.y, cv=3).mean()
        > 0.7
    )


@pytest.mark.parametrize(
    ("settings", "graphs", "message"),
    [
        ({"signals": ["radius"]}, [np.eye(2)], "signals must be"),
        ({"moments": "raw"}, [np.eye(2)], "moments must be"),
        ({"signals": ["features"]}, [np.eye(2)], "these graphs have 0"),
        ({}, [], "no graphs"),
        ({}, [np.ones((2, 3))], "square"),
    ],
)
def test_transformer_rejects_invalid_input(settings, graphs, message):
    with pytest.raises(ValueError, match=message):
        ScatteringMoments(**settings).fit_transform(graphs)


@pytest.mark.gpu
def test_gpu_moments_match_cpu():
    graphs = create_random_graphs(30)
    actual, expected = (
        ScatteringMoments(signals=STRUCTURAL_SIGNALS, device=device).fit_transform(graphs)
        for device in ("cuda", "cpu")
    )
    assert_close(actual, expected)
