"""The trained models that only classify graphs, against dense float64 equations and PyG."""

from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given
from scipy import stats
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.functional import leaky_relu, pad
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.transforms import AddRandomWalkPE

from hdsbench import Graph, GraphData
from hdsbench.graph import dense
from hdsbench_baselines import padding, random_walk
from hdsbench_baselines.dgcnn import sort_pool
from hdsbench_baselines.gine import GINEConv
from hdsbench_baselines.gps import GPSBlock, build_attention_layout
from hdsbench_baselines.random_walk import compute_return_probabilities
from hdsbench_scattering.legs import VARIANCE_EPS, apply_learned_wavelets, pool_moments
from helpers.built_ins import REGISTRY
from helpers.dense_operators import DenseOperators
from helpers.graph_factories import (
    DEGENERATE_GRAPHS,
    create_graph_data,
    create_random_graphs,
    networkx_graphs,
)

# The size buckets are not in the order of the graphs.
GRAPHS = [nx.gnp_random_graph(40, 0.1, 0), *create_random_graphs(7), nx.wheel_graph(33)]


def create_batch(graphs=GRAPHS, edge_dim=None, weighted=False):
    """Return a float64 batch with random features, which differ in an edge's two directions."""
    graph = Graph.from_data(create_graph_data(graphs))
    generator = torch.Generator().manual_seed(0)

    def draw_normal(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    return replace(
        graph,
        x=draw_normal(graph.num_nodes, 5),
        edge_weight=(1 + graph.edge_index.sum(0) % 3).double() if weighted else None,
        edge_attr=draw_normal(graph.edge_index.shape[1], edge_dim) if edge_dim else None,
    )


def split_batch(batch):
    return [batch.select(index[None]) for index in torch.arange(batch.num_graphs)]


def perturb_state(module):
    """Return `module` in float64 and evaluation mode. Zero biases or means would hide errors."""
    for tensor in module.double().state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.05 * torch.randn_like(tensor)
    return module.eval()


def build_model(name, graph, **overrides):
    model = REGISTRY.models.get(name)
    settings = model.resolve(overrides, "graph")
    return model.instantiate(graph.x.shape[1], 3, settings, graph).to(graph.x.dtype), settings


def assert_same_outputs_and_gradients(actual, expected, inputs):
    assert_close(actual, expected)
    output_grad = torch.randn_like(actual)
    assert_close(*(torch.autograd.grad(z, inputs, output_grad) for z in (actual, expected)))


def apply_linear(layer, x):
    return x @ layer.weight + layer.bias


def apply_mlp(layers, x, activation=torch.relu):
    return apply_linear(layers[-1], activation(apply_linear(layers[0], x)))


def apply_norm(norm, x):
    return (x - norm.running_mean) / (norm.running_var + norm.eps).sqrt() * norm.weight + norm.bias


def apply_gine(conv, h, a, e):
    return apply_mlp(conv.mlp, h + (a[..., None] * (h[:, None] + e).relu()).sum(0))


def apply_feed_forward(layer, h):
    return apply_norm(layer.norm, h + apply_mlp([layer.expand, layer.contract], h))


def apply_gine_block(block, h, a, e, settings):
    update = apply_norm(block.conv_norm, apply_gine(block.conv, h, a, e)).relu()
    return apply_feed_forward(block.feed_forward, apply_norm(block.residual_norm, h + update))


def apply_gps_block(block, h, a, e, settings):
    projections = apply_linear(block.attention.input, h).chunk(3, 1)
    head_inputs = zip(*(part.chunk(settings["heads"], 1) for part in projections), strict=True)
    heads = [(q @ k.T / q.shape[1] ** 0.5).softmax(1) @ v for q, k, v in head_inputs]
    attended = apply_linear(block.attention.output, torch.cat(heads, 1))
    local = apply_norm(block.conv_norm, h + apply_gine(block.conv, h, a, e))
    merged = local + apply_norm(block.attention_norm, h + attended)
    return apply_feed_forward(block.feed_forward, merged)


def compute_walk_diagonals(operators, steps):
    return torch.stack([operators.walk.matrix_power(k + 1).diag() for k in range(steps)], 1)


def create_block_reference(apply_block):
    def compute_network(model, graph, operators, settings):
        x = graph.x
        if steps := settings["walk_steps"]:
            encoding = apply_norm(model.walk_norm, compute_walk_diagonals(operators, steps))
            x = torch.cat([x, encoding], 1)
        h = apply_linear(model.embed_nodes, x)
        e = h.new_zeros(len(h), *h.shape)  # [source, target, hidden]
        if graph.edge_attr is not None:
            e[tuple(graph.edge_index)] = apply_linear(model.embed_edges, graph.edge_attr)
        assert len(model.blocks) == settings["layers"]
        for block in model.blocks:
            h = apply_block(block, h, operators.a, e, settings)
        return apply_mlp(model.head, getattr(h, settings["readout"])(0))

    return compute_network


def compute_dgcnn(model, graph, operators, settings):
    walk, k = (operators.a + operators.eye) / (operators.degree + 1)[:, None], settings["k"]
    h, outputs = graph.x, []
    for weight in model.weights:
        outputs.append(h := (walk @ h @ weight).tanh())
    # Ties are broken as in the paper, by the earlier channels.
    rows = torch.stack(sorted(torch.cat(outputs, 1), key=lambda row: row.tolist()[::-1])[::-1][:k])
    z = (pad(rows, (0, 0, 0, k - len(rows))) @ model.project.weight.T + model.project.bias).relu()
    z = torch.stack([z[i].maximum(z[i + 1]) for i in range(0, k - 1, 2)])
    conv = model.head[2]
    z = torch.einsum("tiw,oiw->ot", z.unfold(0, 5, 1), conv.weight) + conv.bias[:, None]
    return apply_mlp(model.head[5:], z.relu().flatten())


def compute_legs(model, graph, operators, settings):
    t, scales = operators.diffusion(), range(settings["scales"])
    wavelets = [sum(c * t.matrix_power(k) for k, c in enumerate(row)) for row in model.theta]
    first_order = [(wavelet @ graph.x).abs() for wavelet in wavelets]
    second_order = [(wavelets[k] @ first_order[j]).abs() for j, k in combinations(scales, 2)]
    u = torch.cat([graph.x, *first_order, *second_order], 1)
    mean, variance = u.mean(0), u.var(0, correction=0)
    z = (u - mean) / (variance + VARIANCE_EPS).sqrt()
    moments = torch.cat([mean, variance, (z**3).mean(0), (z**4).mean(0) - 3])
    return apply_mlp(model.head[1:], apply_norm(model.head[0], moments.asinh()), leaky_relu)


REFERENCES = {
    "gine": create_block_reference(apply_gine_block),
    "gps": create_block_reference(apply_gps_block),
    "dgcnn": compute_dgcnn,
    "legs": compute_legs,
}
VARIANTS = [
    ("gine", {"walk_steps": 0, "layers": 1, "readout": "sum"}),
    ("gps", {"walk_steps": 3, "hidden": 6, "heads": 2, "attention_dropout": 0.5}),
    ("dgcnn", {"k": 11, "layers": 2}),
    ("legs", {"scales": 2}),
]


@pytest.mark.parametrize(("edge_dim", "weighted"), [(None, False), (None, True), (2, True)])
@pytest.mark.parametrize(("name", "overrides"), [(name, {}) for name in REFERENCES] + VARIANTS)
def test_outputs_and_gradients_match_dense_reference(name, overrides, edge_dim, weighted):
    batch = create_batch(edge_dim=edge_dim, weighted=weighted)
    model, settings = build_model(name, batch, **overrides)
    perturb_state(model)
    expected = [
        REFERENCES[name](model, graph, DenseOperators(graph), settings)
        for graph in split_batch(batch)
    ]
    assert_same_outputs_and_gradients(model(batch), torch.stack(expected), [*model.parameters()])


@pytest.mark.parametrize("name", REFERENCES)
def test_graph_outputs_are_independent_of_batch(name):
    batch = create_batch(edge_dim=2)
    model = perturb_state(build_model(name, batch)[0])
    expected = torch.cat([model(graph) for graph in split_batch(batch)])
    assert_close(model(batch), expected)
    graph_indices = torch.tensor([8, 2, 0, 5])
    assert_close(model(batch.select(graph_indices)), expected[graph_indices])


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("edge_dim", [None, 2])
@pytest.mark.parametrize("feature_value", [0, 1])
def test_degenerate_graphs_give_finite_outputs_and_gradients(name, edge_dim, feature_value):
    batch = Graph.from_data(create_graph_data([*DEGENERATE_GRAPHS, nx.cycle_graph(7)]))
    edge_attr = torch.ones(batch.edge_index.shape[1], edge_dim) if edge_dim else None
    batch = replace(batch, x=torch.full_like(batch.x, feature_value), edge_attr=edge_attr)
    model, _ = build_model(name, batch)
    for graph in (batch, *split_batch(batch)):
        logits = model.train()(graph)
        gradients = torch.autograd.grad(logits.sum(), [*model.parameters()])
        assert logits.shape == (graph.num_graphs, 3)
        assert all(tensor.isfinite().all() for tensor in (logits, *gradients))


@pytest.mark.parametrize("name", REFERENCES)
def test_forward_reads_no_tensor_value_after_precomputation(name, monkeypatch):
    # The custom CPU product has no kernel for fake tensors.
    monkeypatch.setattr(dense, "MIN_CUSTOM_MULTIPLICATIONS", torch.inf)
    base = create_graph_data(GRAPHS, features=3)
    edge_attr = np.ones((base.edge_index.shape[1], 2))
    data = GraphData(base.x, base.edge_index, base.batch, base.y, edge_attr=edge_attr)
    batch = Graph.from_data(data)
    model = build_model(name, batch)[0].eval()
    model(batch)
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert model(batch).shape == (len(GRAPHS), 3)


def copy_linear(layer):
    linear = torch.nn.Linear(*layer.weight.shape, dtype=torch.float64)
    linear.load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
    return linear


def copy_mlp(first, second):
    return torch.nn.Sequential(copy_linear(first), torch.nn.ReLU(), copy_linear(second))


def test_gine_conv_matches_pyg():
    batch, conv = create_batch(edge_dim=5), perturb_state(GINEConv(5))
    h, e = batch.x.clone().requires_grad_(), batch.edge_attr.clone().requires_grad_()
    reference = pyg.GINEConv(torch.nn.Identity())
    reference.nn = copy_mlp(*conv.mlp[::2])
    assert_same_outputs_and_gradients(conv(batch, h, e), reference(h, batch.edge_index, e), [h, e])


@pytest.mark.parametrize("training", [False, True])
def test_gps_block_matches_pyg(training):
    batch, block = create_batch(edge_dim=6), perturb_state(GPSBlock(6, 2, 0.0, 0.0))
    reference = pyg.GPSConv(6, pyg.GINEConv(torch.nn.Identity()), heads=2).double()
    reference.conv.nn = copy_mlp(*block.conv.mlp[::2])
    reference.mlp = copy_mlp(block.feed_forward.expand, block.feed_forward.contract)
    reference.attn.in_proj_weight, reference.attn.in_proj_bias = copy_linear(
        block.attention.input
    ).parameters()
    reference.attn.out_proj = copy_linear(block.attention.output)
    reference.norm1.module.load_state_dict(block.conv_norm.state_dict())
    reference.norm2.module.load_state_dict(block.attention_norm.state_dict())
    reference.norm3.module.load_state_dict(block.feed_forward.norm.state_dict())
    h = torch.randn(batch.num_nodes, 6, dtype=torch.float64, requires_grad=True)
    actual = block.train(training)(batch, h, batch.edge_attr)
    expected = reference.train(training)(
        h, batch.edge_index, batch.batch, edge_attr=batch.edge_attr
    )
    assert_same_outputs_and_gradients(actual, expected, [h])


def test_attention_dropout_is_applied_in_training():
    batch = create_batch()
    model, _ = build_model("gps", batch, dropout=0, attention_dropout=0.5)
    assert not torch.allclose(model(batch), model(batch))


def test_gps_rejects_hidden_that_is_no_multiple_of_heads():
    with pytest.raises(ValueError, match="hidden=64 must be a multiple of heads=3"):
        build_model("gps", create_batch(), heads=3)


def test_attention_does_not_pad_small_graphs_to_the_largest():
    sizes = [3, 2000, 20, 70, 5, 100]
    _, masks, _ = build_attention_layout(create_batch([nx.empty_graph(size) for size in sizes]))
    assert [tuple(mask.shape) for mask in masks] == [(3, 20), (2, 100), (1, 2000)]


@given(graphs=networkx_graphs())
@pytest.mark.parametrize("k", [1, 6, 12])
def test_sort_pool_matches_pyg(k, graphs):
    batch = create_batch(graphs)
    h = batch.x.clone().requires_grad_()
    expected = pyg.SortAggregation(k)(h, batch.batch)
    assert_same_outputs_and_gradients(sort_pool(batch, h, k).flatten(1), expected, [h])


def test_return_probabilities_match_pyg():
    batch = Graph.from_data(create_graph_data(GRAPHS))
    data = AddRandomWalkPE(7)(Data(edge_index=batch.edge_index, num_nodes=batch.num_nodes))
    assert_close(compute_return_probabilities(batch, 7), data.random_walk_pe)


@given(graphs=networkx_graphs())
def test_return_probabilities_are_independent_of_buckets_and_chunks(graphs):
    batch = create_batch(graphs, weighted=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(padding, "MIN_BUCKET_SIZE", 1)
        monkeypatch.setattr(random_walk, "WALK_CHUNK_SIZE", 3)
        actual = compute_return_probabilities(batch, 5)
    assert_close(actual, compute_walk_diagonals(DenseOperators(batch), 5))


def test_legs_starts_at_dyadic_wavelets():
    batch = create_batch()
    model, operators = build_model("legs", batch)[0], DenseOperators(batch)
    expected = [operators.scatter(batch.x, [j]) for j in (1, 2, 3, 4)]
    assert_close(apply_learned_wavelets(batch, model.theta, batch.x), expected)


def test_legs_moments_match_scipy():
    batch = create_batch([nx.empty_graph(20)])
    u = batch.x.numpy()
    expected = np.concatenate([u.mean(0), u.var(0), stats.skew(u), stats.kurtosis(u)])
    np.testing.assert_allclose(pool_moments(batch, batch.x)[0], expected, atol=1e-4)
    assert pool_moments(batch, torch.ones_like(batch.x[:, :1])).tolist() == [[1, 0, 0, -3]]
