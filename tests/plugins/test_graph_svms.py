"""GS-SVM and the graph kernels, under the nested protocol."""

from collections import Counter
from dataclasses import replace
from itertools import combinations
from math import comb

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from scipy.optimize import linear_sum_assignment

from hdsbench import Graph, GraphData, Split, Unsupported
from hdsbench.training import svm
from hdsbench_baselines.graphlet_counts import GRAPHLETS, count_graphlets
from hdsbench_baselines.wl import compute_subtree_kernels
from hdsbench_baselines.wl_oa import compute_assignment_kernels
from hdsbench_scattering.moments import compute_scattering_moments
from helpers import reference_gs_svm
from helpers.graph_factories import create_graph_data, create_random_graphs, networkx_graphs
from helpers.training import create_problem

GRAPHS = create_random_graphs(50)


def fit_and_predict(problem, run=0):
    model, supervision = problem.build(run), problem.supervision[run]
    return model.fit(problem.graph, supervision), model.predict(problem.graph, supervision.nodes)


@pytest.mark.parametrize(("classes", "variance"), [(2, None), (3, 0.9)])
def test_gs_svm_matches_reference_grid_search(classes, variance):
    data = create_graph_data(GRAPHS, y=np.arange(50) % classes)
    problem = create_problem("gs-svm", data, runs=1, variance=variance or 1)
    supervision = problem.supervision[0]
    details, logits = fit_and_predict(problem)

    folds = [fold.numpy() for fold in (supervision.val, *supervision.train_folds)]
    test = np.setdiff1d(np.arange(50), np.concatenate(folds))
    features = compute_scattering_moments(problem.graph, 5, "normalized").numpy()
    votes, expected = reference_gs_svm.compute_votes(features, data.y, folds, test, variance)

    assert list(zip(details["C"], details["gamma"], strict=True)) == expected
    assert logits[test].round().tolist() == votes.tolist()
    # A validation graph gets a vote only from the SVM that was not trained on it.
    assert logits[supervision.val].round().sum(1).tolist() == [1] * 5


def test_cached_grid_search_gives_same_result(monkeypatch):
    search_count, original_search = 0, svm.KernelSVM._search_grid

    def count_search(*arguments):
        nonlocal search_count
        search_count += 1
        return original_search(*arguments)

    monkeypatch.setattr(svm.KernelSVM, "_search_grid", count_search)
    data = create_graph_data(GRAPHS, features=2)
    cached_problem, new_problem = (create_problem("wl", data, runs=2, rounds=2) for _ in range(2))
    fit_and_predict(cached_problem, 0)
    actual_details, actual_logits = fit_and_predict(cached_problem, 1)
    expected_details, expected_logits = fit_and_predict(new_problem, 1)
    assert search_count == 9 + 8 + 9
    assert actual_details == expected_details
    assert torch.equal(actual_logits, expected_logits)


def test_model_selection_is_independent_of_test_graphs():
    def fit_on_graphs(graphs):
        split = Split(range(30), range(30, 40), range(40, 50))
        data = create_graph_data(graphs, splits=[split])
        return fit_and_predict(create_problem("gs-svm", data, runs=1, variance=0.8))

    other_test_graphs = [nx.barbell_graph(size, 2) for size in range(10, 20)]
    details, logits = fit_on_graphs(GRAPHS)
    other_details, other_logits = fit_on_graphs([*GRAPHS[:40], *other_test_graphs])
    assert details == other_details
    torch.testing.assert_close(logits[:40], other_logits[:40])
    # An official split has one SVM, which is never trained on the validation graphs.
    assert logits.round().sum(1).tolist() == [1] * 50


def list_subtrees(graph, labels, rounds):
    """Return each node's subtrees of depth 0 … `rounds`, as strings [nodes, rounds + 1]."""
    levels = [list(map(str, labels))]
    for _ in range(rounds):
        colors = levels[-1]
        levels.append([repr((colors[v], sorted(colors[w] for w in graph[v]))) for v in graph])
    return np.array(levels).T


def count_equal_subtrees(left, right):
    left_counts, right_counts = Counter(left.flat), Counter(right.flat)
    return sum(count * right_counts[subtree] for subtree, count in left_counts.items())


def solve_assignment(left, right):
    similarities = (left[:, None] == right).sum(2)
    return similarities[linear_sum_assignment(similarities, maximize=True)].sum()


@pytest.mark.parametrize(
    ("compute_kernels", "compute_reference"),
    [
        (compute_subtree_kernels, count_equal_subtrees),
        (compute_assignment_kernels, solve_assignment),
    ],
    ids=["wl", "wl-oa"],
)
@pytest.mark.parametrize("features", [0, 3])
@given(graphs=networkx_graphs())
def test_wl_kernels_match_explicit_subtrees(compute_kernels, compute_reference, features, graphs):
    data = create_graph_data(graphs, features)
    labels = data.x.argmax(1) if features else np.zeros(len(data.x), int)
    for rounds, actual in enumerate(compute_kernels(Graph.from_data(data), 2), start=1):
        subtrees = [
            list_subtrees(graph, labels[data.batch == n], rounds) for n, graph in enumerate(graphs)
        ]
        gram = np.array([[compute_reference(a, b) for b in subtrees] for a in subtrees])
        norms = np.sqrt(gram.diagonal())
        np.testing.assert_allclose(actual, gram / np.outer(norms, norms), rtol=1e-5)


def enumerate_graphlets(graph, size):
    """Count the induced subgraphs by degree sequence, which identifies a graph of up to 4 nodes."""

    def sort_degrees(subgraph, nodes):
        return tuple(sorted(sum(subgraph.has_edge(v, w) for w in nodes) for v in nodes))

    counts = Counter(sort_degrees(graph, nodes) for nodes in combinations(graph, size))
    graphlets = [nx.Graph(map(tuple, edges.split())) for edges in GRAPHLETS[size].values()]
    return [counts[sort_degrees(graphlet, "0123"[:size])] for graphlet in graphlets]


@pytest.mark.parametrize("size", [3, 4])
@given(graphs=networkx_graphs())
def test_graphlet_counts_match_enumeration(size, graphs):
    counts = count_graphlets(Graph.from_data(create_graph_data(graphs)), size)
    assert counts.tolist() == [enumerate_graphlets(graph, size) for graph in graphs]
    assert counts.sum(1).tolist() == [comb(len(graph), size) for graph in graphs]


def test_graphlet_counts_are_exact_for_a_hub_and_a_clique():
    data = create_graph_data([nx.star_graph(3000), nx.complete_graph(120)])
    star, clique = (
        {name: count for name, count in zip(GRAPHLETS[4], counts, strict=True) if count}
        for counts in count_graphlets(Graph.from_data(data), 4).tolist()
    )
    assert star == {"empty": comb(3000, 4), "star": comb(3000, 3)}
    assert clique == {"clique": comb(120, 4)}


@pytest.mark.parametrize("size", [3, 4])
def test_graphlet_kernel_is_inner_product_of_frequencies(size):
    problem = create_problem("graphlet", create_graph_data(GRAPHS[:20]), runs=1, size=size)
    supervision = problem.supervision[0]
    kernels = problem.build(0).kernels(problem.graph, supervision)
    (actual,) = kernels.to_train(torch.arange(20), kernels.choices)
    counts = np.array([enumerate_graphlets(graph, size) for graph in GRAPHS[:20]])
    frequencies = counts / counts.sum(1, keepdims=True).clip(1)
    np.testing.assert_allclose(actual, frequencies @ frequencies[supervision.train].T)


@pytest.mark.parametrize("name", ["wl", "wl-oa"])
def test_wl_rejects_real_valued_features(name):
    base = create_graph_data(GRAPHS, features=2)
    data = GraphData(base.x / 3, base.edge_index, base.batch, base.y)
    with pytest.raises(Unsupported, match="discrete node labels"):
        fit_and_predict(create_problem(name, data))


@pytest.mark.parametrize("name", ["gs-svm", "wl", "wl-oa", "graphlet"])
def test_identical_graphs_give_finite_outputs(name):
    problem = create_problem(name, create_graph_data([nx.empty_graph(1)] * 20), runs=1)
    problem = replace(problem, supervision=[replace(problem.supervision[0], train_folds=())])
    assert fit_and_predict(problem)[1].isfinite().all()
