"""The node baselines against PyG's layers, and the properties that their equations do not show."""

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given
from torch.nn.functional import batch_norm
from torch.testing import assert_close
from torch_geometric.utils import add_self_loops

from hdsbench import SparseMatrix, nn
from hdsbench.training.trainer import Trainer
from hdsbench_baselines.gcnii import GCNII
from hdsbench_baselines.gprgnn import GPRGNN
from hdsbench_baselines.graphsage import SAGEConv
from hdsbench_baselines.h2gcn import compute_two_hop_adjacency
from hdsbench_baselines.linkx import LINKX
from hdsbench_baselines.residual import ResidualLayer, create_attention
from hdsbench_baselines.sgc import SGC
from hdsbench_baselines.sgformer import compute_linear_attention
from helpers.dense_operators import DenseOperators
from helpers.graph_factories import create_double_graph, create_small_data, graphs
from helpers.training import create_problem


@pytest.fixture(params=[0.15, 0.9], ids=["sparse", "dense"])
def graph(request):
    return create_double_graph(create_small_data(density=request.param))


def call_with_weights(pyg_module, weights, *inputs):
    """Call `pyg_module` with all its parameters replaced, so that gradients reach `weights`."""
    assert weights.keys() == dict(pyg_module.named_parameters()).keys()
    return torch.func.functional_call(pyg_module.double(), weights, inputs)


def convert_linear(prefix, layer):
    return {f"{prefix}.weight": layer.weight.T, f"{prefix}.bias": layer.bias}


def assert_same_outputs_and_gradients(actual, expected, model):
    assert_close(actual, expected)
    weights, output_grad = list(model.parameters()), torch.randn_like(actual)
    assert_close(
        torch.autograd.grad(actual, weights, output_grad),
        torch.autograd.grad(expected, weights, output_grad),
    )


@pytest.mark.parametrize("self_loops", [False, True])
def test_sage_conv_matches_pyg(graph, self_loops):
    layer = SAGEConv(12, 5, self_loops=self_loops).double()
    weights = {
        "lin_l.weight": layer.neighbors.weight.T,
        "lin_l.bias": layer.root.bias,
        "lin_r.weight": layer.root.weight.T,
    }
    edges = graph.edge_index
    if self_loops:
        edges, _ = add_self_loops(edges, num_nodes=graph.num_nodes)
    expected = call_with_weights(pyg.SAGEConv(12, 5), weights, graph.x, edges)
    assert_same_outputs_and_gradients(layer(graph, graph.features), expected, layer)


def test_residual_attention_layer_matches_pyg(graph):
    layer = ResidualLayer(12, 5, create_attention, "none", residual=True).double()
    weights = {
        "lin.weight": layer.conv.weight.T,
        "att_src": layer.conv.attention[:1],
        "att_dst": layer.conv.attention[1:],
        "res.weight": layer.residual.weight.T,
        "bias": layer.residual.bias,
    }
    pyg_layer = pyg.GATConv(12, 5, residual=True)
    expected = call_with_weights(pyg_layer, weights, graph.x, graph.edge_index).relu()
    assert_same_outputs_and_gradients(layer(graph, graph.features), expected, layer)


def test_residual_layer_with_batch_norm_matches_pyg_layer_with_a_bias(graph):
    layer = ResidualLayer(12, 5, nn.GraphConv, "batch", residual=True).double()
    weights = {"lin.weight": layer.conv.weight.T, "bias": torch.randn(5).double()}
    h = call_with_weights(pyg.GCNConv(12, 5), weights, graph.x, graph.edge_index)
    h = h + graph.x @ layer.residual.weight
    expected = batch_norm(h, None, None, layer.norm.weight, layer.norm.bias, training=True).relu()
    assert_same_outputs_and_gradients(layer(graph, graph.features), expected, layer)


def test_sgc_matches_pyg(graph):
    model = SGC(12, 3).double()
    weights = {"lin.weight": model.projection.weight, "lin.bias": model.bias}
    expected = call_with_weights(pyg.SGConv(12, 3, K=2), weights, graph.x, graph.edge_index)
    assert_same_outputs_and_gradients(model(graph), expected, model)


def test_gcnii_matches_pyg(graph):
    model = GCNII(12, 3, hidden=8, layers=4).double().eval()
    h = initial = model.embed(graph.x).relu()
    for index, weight in enumerate(model.weights):
        conv = pyg.GCN2Conv(8, alpha=0.1, theta=0.5, layer=index + 1)
        h = call_with_weights(conv, {"weight1": weight}, h, initial, graph.edge_index).relu()
    assert_same_outputs_and_gradients(model(graph), model.head(h), model)


def test_untrained_gprgnn_matches_pyg_appnp(graph):
    model = GPRGNN(12, 3, steps=4, alpha=0.25).double().eval()
    assert_close(model(graph), pyg.APPNP(4, 0.25)(model.mlp(graph), graph.edge_index))


def test_linkx_matches_pyg_in_training_mode(graph):
    model = LINKX(12, 3, graph.num_nodes, hidden=8, layers=2, dropout=0).double()
    adjacency_mix, feature_mix = model.mix.weight.chunk(2)
    weights = {
        "edge_lin.weight": model.embed_adjacency.weight,
        "edge_lin.bias": model.embed_adjacency.bias,
        **convert_linear("node_mlp.lins.0", model.embed_features),
        "cat_lin1.weight": adjacency_mix.T,
        "cat_lin1.bias": model.mix.bias,
        "cat_lin2.weight": feature_mix.T,
        "cat_lin2.bias": torch.zeros(8).double(),
        **convert_linear("final_mlp.lins.0", model.mlp[0]),
        "final_mlp.norms.0.module.weight": model.mlp[2].weight,
        "final_mlp.norms.0.module.bias": model.mlp[2].bias,
        **convert_linear("final_mlp.lins.1", model.mlp[4]),
    }
    pyg_model = pyg.LINKX(graph.num_nodes, 12, 8, 3, num_layers=2)
    expected = call_with_weights(pyg_model, weights, graph.x, graph.edge_index)
    assert_same_outputs_and_gradients(model(graph), expected, model)


@given(graphs())
def test_two_hop_adjacency_joins_nodes_at_distance_two(graph):
    identity = torch.eye(graph.num_nodes).double()
    assert_close(compute_two_hop_adjacency(graph) @ identity, DenseOperators(graph).exact_hop(2))


def test_linear_attention_with_zero_queries_returns_values():
    q = torch.zeros(5, 4, requires_grad=True)
    k, v = torch.randn(2, 5, 4)
    output = compute_linear_attention(q, k, v)
    assert_close(output, v)
    assert torch.autograd.grad(output.sum(), q)[0].isfinite().all()


@pytest.mark.parametrize(
    ("name", "settings", "prefix", "expected"),
    [
        ("gcnii", {"conv_weight_decay": 0.25}, "weights", 0.25),
        ("gprgnn", {}, "gamma", 0.0),
        ("sgformer", {"attention_weight_decay": 0.25}, "attention.", 0.25),
    ],
)
def test_separate_weight_decay_applies_only_to_its_parameters(name, settings, prefix, expected):
    trainer = Trainer(create_problem(name, weight_decay=0.5, **settings), [0])
    groups = trainer.optimizer.adam.param_groups
    decays = {weight: group["weight_decay"] for group in groups for weight in group["params"]}
    for key, weight in trainer.replicas.module.named_parameters():
        assert decays[weight] == (expected if key.startswith(prefix) else 0.5)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("graphsage", {}, [("sparse", 0.5), (8, 0.5)]),
        ("res-gcn", {"layers": 2}, [(8, 0.5)] * 2),
        ("res-gcn", {"layers": 2, "input_linear": True}, [(8, 0.5)] * 3),
        ("gcnii", {"layers": 2}, [("sparse", 0.5)] + [(8, 0.5)] * 3),
        ("gprgnn", {"propagation_dropout": 0.25}, [("sparse", 0.5), (8, 0.5), (3, 0.25)]),
        ("h2gcn", {}, [(56, 0.5)]),
        ("linkx", {"layers": 3}, [(8, 0.5)] * 2),
        ("sgformer", {"layers": 2, "attention_dropout": 0.25}, [(8, 0.5)] + [(8, 0.25)] * 2),
    ],
)
def test_dropout_inputs_and_rates_match_the_equations(name, settings, expected, monkeypatch):
    calls = []

    def record_call(layer, x):
        calls.append(("sparse" if isinstance(x, SparseMatrix) else x.shape[1], layer.p))
        return x

    problem = create_problem(name, hidden=8, dropout=0.5, **settings)
    model = problem.build(0).train()
    monkeypatch.setattr(nn.Dropout, "forward", record_call)
    model(problem.graph)
    assert calls == expected
