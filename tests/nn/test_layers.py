"""hdsbench's layers against PyG's, with the same weights."""

import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

from hdsbench import nn
from hdsbench_baselines.appnp import APPNP
from helpers.graph_factories import create_double_graph, create_small_data

pytestmark = pytest.mark.usefixtures("kernel_backend")


@pytest.fixture
def graph():
    return create_double_graph(create_small_data())


def assert_same_outputs_and_gradients(actual, expected, parameter_map):
    """`parameter_map` lists (parameter, PyG parameter, function that converts to PyG's layout)."""
    assert_close(actual, expected)
    output_grad = torch.randn_like(actual)
    for output in (actual, expected):
        (output * output_grad).sum().backward(retain_graph=True)
    for parameter, pyg_parameter, convert in parameter_map:
        assert_close(convert(parameter.grad), pyg_parameter.grad)


@torch.no_grad()
def set_equal_random_weights(parameter_map, scale=1.0):
    for parameter, pyg_parameter, convert in parameter_map:
        pyg_parameter.copy_(convert(parameter.normal_(0, scale)))


def test_graph_conv_matches_pyg(graph):
    layer, pyg_layer = nn.GraphConv(12, 5).double(), pyg.GCNConv(12, 5).double()
    parameter_map = [
        (layer.weight, pyg_layer.lin.weight, torch.t),
        (layer.bias, pyg_layer.bias, torch.clone),
    ]
    set_equal_random_weights(parameter_map)
    actual, expected = layer(graph, graph.features), pyg_layer(graph.x, graph.edge_index)
    assert_same_outputs_and_gradients(actual, expected, parameter_map)


@pytest.mark.parametrize("concat", [True, False])
@pytest.mark.parametrize("scale", [1.0, 20.0], ids=["small scores", "scores in the hundreds"])
def test_graph_attention_matches_pyg(graph, concat, scale):
    layer = nn.GraphAttention(12, 5, heads=3, concat=concat).double()
    pyg_layer = pyg.GATConv(12, 5, heads=3, concat=concat).double()
    parameter_map = [
        (layer.weight, pyg_layer.lin.weight, torch.t),
        (layer.attention, pyg_layer.att_src, lambda a: a[:1]),
        (layer.bias, pyg_layer.bias, torch.clone),
    ]
    set_equal_random_weights(parameter_map, scale)
    pyg_layer.att_dst.data.copy_(layer.attention[1:])
    parameter_map.append((layer.attention, pyg_layer.att_dst, lambda a: a[1:]))
    actual, expected = layer(graph, graph.features), pyg_layer(graph.x, graph.edge_index)
    assert_same_outputs_and_gradients(actual, expected, parameter_map)


def test_appnp_matches_pyg(graph):
    model = APPNP(12, 3, hidden=8).double().eval()
    pyg_mlp = pyg.MLP([12, 8, 3], norm=None).double()
    parameter_map = [
        (getattr(layer, name), getattr(pyg_layer, name), torch.t)
        for layer, pyg_layer in zip(model.mlp.layers, pyg_mlp.lins, strict=True)
        for name in ("weight", "bias")
    ]
    set_equal_random_weights(parameter_map)
    expected = pyg.APPNP(10, 0.1)(pyg_mlp(graph.x), graph.edge_index)
    assert_same_outputs_and_gradients(model(graph), expected, parameter_map)
