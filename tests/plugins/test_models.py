"""Each model's outputs and gradients against its equations, in dense float64."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import hdsbench
from hdsbench_baselines.lanczosnet import compute_ritz_pairs
from helpers.built_ins import REGISTRY, list_gradient_models
from helpers.dense_models import REFERENCES
from helpers.dense_operators import DenseOperators
from helpers.graph_factories import (
    create_double_graph,
    create_graph_data,
    create_random_graphs,
    create_small_data,
)

VARIANTS = [
    ("gat", {"output_heads": 3, "layers": 3}),
    ("jknet", {"aggregate": "max"}),
    ("res-gcn", {"norm": "batch", "layers": 15, "hidden": 8}),
    ("res-gcn", {"norm": "none", "residual": False, "layers": 1}),
    ("res-sage", {"norm": "batch", "residual": False, "input_linear": True}),
    ("res-gat", {"norm": "layer", "input_linear": True}),
    ("sgc", {"hops": 3}),
    ("gcnii", {"layers": 64, "hidden": 8}),
    ("gcnii", {"layers": 3, "alpha": 0.4, "theta": 1.5}),
    ("gprgnn", {"steps": 3, "alpha": 1}),
    ("h2gcn", {"rounds": 1, "relu": False}),
    ("linkx", {"layers": 2}),
    ("linkx", {"layers": 3}),
    ("sgformer", {"layer_norm": True, "residual": True, "value_projection": True, "layers": 2}),
    ("sc-gcn", {"path_a": (1, 3), "power": 1}),
    ("hds-gcn", {"operator": "sym", "scales": 2, "layers": 4}),
    ("hds-gcn-l", {"layers": 1}),
]


def build_model(name, graph, **overrides):
    model = REGISTRY.models.get(name)
    settings = model.resolve(overrides)
    return model.instantiate(graph.x.shape[1], 3, settings, graph).double().eval(), settings


@pytest.mark.parametrize("density", [0.15, 0.9], ids=["sparse", "dense"])
@pytest.mark.parametrize(
    ("name", "overrides"), [(name, {}) for name in list_gradient_models("node")] + VARIANTS
)
def test_outputs_and_gradients_match_dense_reference(name, overrides, density):
    graph = create_double_graph(create_small_data(density=density))
    model, settings = build_model(name, graph, **overrides)
    weights = list(model.parameters())
    for weight in weights:  # Zero biases would hide errors.
        weight.data += 0.1 * torch.randn_like(weight)
    actual = model(graph)
    expected = REFERENCES[name](model, graph, DenseOperators(graph), settings)
    assert_close(actual, expected)
    output_grad = torch.randn_like(actual)
    assert_close(
        torch.autograd.grad(actual, weights, output_grad, allow_unused=True),
        torch.autograd.grad(expected, weights, output_grad, allow_unused=True),
    )


@pytest.mark.parametrize("name", list_gradient_models("node"))
@pytest.mark.parametrize(
    ("x", "edges"),
    [([[1, 2]], []), ([[1, 0], [1, 0], [1, 0]], [[0], [1]]), ([[0, 0], [0, 0]], [])],
    ids=["one node", "constant features and an isolated node", "all-zero features"],
)
def test_degenerate_graphs_give_finite_outputs_and_gradients(name, x, edges):
    graph = create_double_graph(hdsbench.NodeData(x, edges, [0] * len(x)))
    model, _ = build_model(name, graph)
    logits = model.train()(graph)
    gradients = torch.autograd.grad(logits.sum(), list(model.parameters()))
    assert all(tensor.isfinite().all() for tensor in (logits, *gradients))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("hds-gcn", 230), ("hds-gat", 446), ("hds-gcn-l", 233), ("hds-gat-l", 449)],
)
def test_hds_has_the_authors_parameter_counts(name, expected):
    graph = create_double_graph(create_small_data(features=2))
    model, _ = build_model(name, graph, hidden=4, scales=3, layers=3)
    assert sum(weight.numel() for weight in model.parameters()) == expected


@pytest.mark.parametrize("steps", [6, 100])
def test_ritz_pairs_are_orthonormal_and_diagonalize_adjacency(steps):
    graph = create_double_graph(create_small_data())
    (r,), v = compute_ritz_pairs(graph, steps)
    matrix = DenseOperators(graph).gcn
    assert_close(v.T @ v, torch.eye(len(r)).double())
    assert_close(v.T @ matrix @ v, r.diag())
    # The residuals of a Krylov space are collinear, and zero once the space is exhausted.
    residual_rank = torch.linalg.matrix_rank(matrix @ v - v * r, atol=1e-5)
    if steps == 6:
        assert residual_rank == 1
        assert len(r) == 6
    else:
        assert residual_rank == 0
        assert len(r) <= graph.num_nodes


@pytest.mark.parametrize("model", REGISTRY.models.items, ids=lambda model: model.name)
def test_search_space_values_are_valid_settings(model):
    for level in model.tasks:
        assert model.for_level(level).space
        for name, values in model.for_level(level).space.items():
            for value in values:
                assert model.resolve({name: value}, level)[name] == value


@pytest.mark.parametrize("name", list_gradient_models("node", "graph"))
def test_graph_outputs_are_independent_of_batch(name):
    batch = create_double_graph(create_graph_data(create_random_graphs(8), features=12))
    model, _ = build_model(name, batch)
    single_graphs = [replace(batch.select(torch.tensor([i])), batch=None) for i in range(8)]
    assert_close(model(batch), torch.cat([model(graph) for graph in single_graphs]))
