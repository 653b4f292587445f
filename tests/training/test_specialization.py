"""A specialised model computes what the model as written does, or is rejected with a reason."""

import random
import re
import weakref
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import dropout, relu
from torch_geometric.utils import dropout_edge

from hdsbench.training.randomness import DisabledDropout
from hdsbench.training.specialization.api import is_specializable, specialize
from hdsbench.training.strategies import CHECK_ADAM_EPS
from hdsbench.training.trace import trace_problem
from helpers.graph_factories import create_graph_data, create_random_graphs, create_small_data
from helpers.training import assert_same_runs, create_problem, train_eagerly, train_with_engine

LAYERS = {
    "gcn": pyg.GCNConv,
    "cached gcn": partial(pyg.GCNConv, cached=True),
    "lazy gcn": lambda _, out_channels: pyg.GCNConv(-1, out_channels),
    "gat": partial(pyg.GATConv, heads=3, concat=False, dropout=0.5),
    "gatv2": pyg.GATv2Conv,
    "sage": pyg.SAGEConv,
    "max sage": partial(pyg.SAGEConv, aggr="max"),
    "gin": lambda *sizes: pyg.GINConv(torch.nn.Linear(*sizes), train_eps=True),
    "cheb": partial(pyg.ChebConv, K=3),
    "sgc": partial(pyg.SGConv, K=2),
    "transformer": partial(pyg.TransformerConv, heads=2, concat=False),
}


def create_network(create_layer):
    class Network(torch.nn.Module):
        def __init__(self, in_channels, out_channels):
            super().__init__()
            self.conv1, self.conv2 = create_layer(in_channels, 8), create_layer(8, out_channels)

        def forward(self, x, edge_index):
            h = self.conv1(dropout(x, 0.5, self.training), edge_index).relu()
            return self.conv2(dropout(h, 0.5, self.training), edge_index).log_softmax(1)

    return Network


def create_custom_model(compute_logits):
    """`compute_logits` gets the model, a linear map of the features, and the edges."""

    class CustomModel(torch.nn.Module):
        def __init__(self, in_channels, out_channels):
            super().__init__()
            self.linear = torch.nn.Linear(in_channels, out_channels)
            self.register_buffer("average", torch.zeros(2, out_channels))
            self.count, self.tensor_count, self.cache = 0, torch.zeros(()), None

        def forward(self, x, edge_index):
            return compute_logits(self, self.linear(x), edge_index)

    return CustomModel


def create_specialized_problem(model, data=None, **options):
    problem = create_problem(model, data, **options)
    return problem, specialize(problem, trace_problem(problem))


def assert_same_outputs_and_gradients(problem, specialized):
    def evaluate(replica, training):
        with DisabledDropout():
            (logits,) = replica.train(training)(problem.graph)
        output_grad = torch.linspace(-1, 2, logits.numel()).view_as(logits)
        weights = list(replica.parameters())
        return logits, torch.autograd.grad(logits, weights, output_grad, materialize_grads=True)

    for training in (True, False):
        actual, expected = (
            evaluate(p.build_replica(1, ()), training) for p in (specialized, problem)
        )
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("density", [0.15, 0.9], ids=["sparse", "dense"])
@pytest.mark.parametrize("name", LAYERS)
def test_pyg_layer_keeps_its_outputs_and_gradients(name, density):
    model, data = create_network(LAYERS[name]), create_small_data(density=density)
    assert_same_outputs_and_gradients(*create_specialized_problem(model, data))


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(-30, 29), st.integers(0, 29)), min_size=1, max_size=40),
    st.sampled_from(["none", "constant", "learned"]),
)
def test_aggregation_over_directed_and_repeated_edges(edges, weighting):
    sources, targets = torch.tensor(edges).T

    def aggregate(model, h, edge_index):
        messages = h[sources]
        if weighting != "none":
            weights = h[targets, :1] if weighting == "learned" else 1.0 + targets[:, None]
            messages = messages * weights
        return h + torch.zeros_like(h).index_add_(0, targets, messages)

    assert_same_outputs_and_gradients(*create_specialized_problem(create_custom_model(aggregate)))


def write_in_place(model, h, edge_index):
    h = relu(h, inplace=True) + 1
    h += h.T.mean(1)
    h[:5] = 2 * h[5:10]
    return h.sigmoid_() * h.max(1, keepdim=True).values


def multiply_sparse_tensor(model, h, edge_index):
    ones = torch.ones(edge_index.shape[1])
    return torch.sparse.mm(torch.sparse_coo_tensor(edge_index, ones, (30, 30)), h)


def select_constant_rows(model, h, edge_index):
    is_source = torch.zeros(30, dtype=torch.bool).index_fill_(0, edge_index[0], True)
    return h - h[is_source].mean(0) * int(is_source.sum())


@pytest.mark.parametrize("function", [write_in_place, multiply_sparse_tensor, select_constant_rows])
def test_custom_code_keeps_its_outputs_and_gradients(function):
    assert_same_outputs_and_gradients(*create_specialized_problem(create_custom_model(function)))


class RegularizedModel(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv, self.norm = pyg.GCNConv(in_channels, 8, bias=False), torch.nn.BatchNorm1d(8)
        self.head, self.propagation = torch.nn.Linear(8, out_channels), pyg.APPNP(3, 0.2)

    def forward(self, data):
        self.hidden = self.norm(self.conv(data.x, data.edge_index)).relu()
        return self.propagation(self.head(self.hidden), data.edge_index)

    def extra_loss(self):
        return self.hidden.square().mean()

    def parameter_groups(self):
        return [{"params": self.head.parameters(), "lr": 0.1}]


@pytest.mark.parametrize(
    "model",
    [RegularizedModel, partial(pyg.GAT, heads=2), pyg.GraphSAGE],
    ids=["batch norm and hooks", "GAT", "GraphSAGE"],
)
def test_default_pyg_layers_stack_and_capture_with_the_eager_results(model, device):
    problem = replace(create_problem(model, device=device), adam_eps=CHECK_ADAM_EPS)
    results, engine = train_with_engine(problem)
    assert (engine.name, engine.specialized, engine.fallbacks) == ("stacked+captured", True, [])
    assert_same_runs(results, train_eagerly(problem))


@pytest.mark.parametrize("density", [0.15, 0.9], ids=["sparse", "dense"])
def test_dropout_keeps_its_rate_and_one_mask_for_all_its_users(density):
    class DropoutModel(torch.nn.Module):
        def __init__(self, in_channels, out_channels):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.eye(in_channels))

        def forward(self, x):
            x = dropout(x, 0.3, self.training)
            self.difference = x @ self.weight - x.mm(self.weight)
            return (x @ self.weight)[:, :3]

        def extra_loss(self):
            return self.difference.abs().sum()

    data = create_small_data(nodes=3000, density=density)
    problem, specialized = create_specialized_problem(DropoutModel, data)
    replica, x = specialized.build_replica(0, ()), problem.graph.x[:, :3]
    (first, difference), (second, _) = replica(problem.graph), replica(problem.graph)
    is_kept = first != 0
    assert is_kept.sum() / x.count_nonzero() == pytest.approx(0.7, abs=0.04)
    torch.testing.assert_close(first[is_kept], x[is_kept] / 0.7, rtol=1e-4, atol=0)
    assert difference == 0
    assert not torch.equal(first, second)
    torch.testing.assert_close(replica.eval()(problem.graph)[0], x)


def test_dropout_masks_do_not_depend_on_the_stack():
    problem, specialized = create_specialized_problem(create_network(pyg.GCNConv))
    assert_same_runs(train_with_engine(problem)[0], train_eagerly(specialized))


def test_sparse_products_replace_dense_features_and_messages():
    data = create_small_data(nodes=200, features=1000, density=0.01)
    problem, specialized = create_specialized_problem(create_network(pyg.SAGEConv), data)
    assert trace_problem(specialized).flops < trace_problem(problem).flops / 20


def test_recording_frees_intermediate_results():
    def check_intermediates_are_freed(model, h, edge_index):
        references = [weakref.ref(h.detach()[edge_index[0]]), weakref.ref(edge_index + 1)]
        assert [reference() for reference in references] == [None, None]
        return h

    create_specialized_problem(create_custom_model(check_intermediates_are_freed))


class ReversedGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, h):
        return h * 1

    @staticmethod
    def backward(ctx, grad):
        return -grad


def count_epochs(model, h, edge_index):
    model.count += model.training
    return h * (1 + (model.count > 6))


def count_epochs_in_tensor(model, h, edge_index):
    model.tensor_count.add_(model.training)
    return h * (1 + (model.tensor_count > 6))


def count_epochs_in_lazy_tensor(model, h, edge_index):
    if model.cache is None:
        model.cache = torch.zeros(())
    model.cache.add_(model.training)
    return h * (1 + (model.cache > 6))


def cache_first_output(model, h, edge_index):
    if model.cache is None:
        model.cache = h.detach()
    return h + 1e-5 * model.cache


def write_through_view(model, h, edge_index):
    h[:, 0].mul_(2)
    return h


def write_buffer_through_view(model, h, edge_index):
    model.average[0].add_(1e-5 * h.detach().mean(0))
    return h


def drop_edges(model, h, edge_index):
    sources, targets = dropout_edge(edge_index, training=model.training)[0]
    return h.index_add(0, targets, h[sources])


def create_hook(model, h, edge_index):
    if h.requires_grad:
        h.register_hook(lambda grad: grad * 1.0001)
    return h


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda model, h, _: h if h.max() < 3 else h / 2, "depend on weights.* at test_spec"),
        (lambda model, h, _: h / max(h[0].abs().tolist()), "tolist makes a shape"),
        (lambda model, h, _: h - h[h > 0].mean(), "__getitem__ makes a shape"),
        (lambda model, h, _: ReversedGradient.apply(h), "custom autograd function"),
        (lambda model, h, _: h * (1 + 1e-6 * model.training * random.random()), "random state"),
        (lambda model, h, _: h + h.data, "it uses data"),
        (count_epochs, "attribute count changes"),
        (count_epochs_in_tensor, "in place that is not a buffer"),
        (count_epochs_in_lazy_tensor, "in place that is not a buffer"),
        (cache_first_output, "result of an earlier call"),
        (write_through_view, "view that was overwritten"),
        (write_buffer_through_view, "buffer through a view"),
        (drop_edges, "depend on weights or random draws"),
        (create_hook, "register_hook"),
    ],
)
def test_model_that_a_replay_would_change_is_not_specialized(function, reason):
    problem = create_problem(create_custom_model(function), runs=1, epochs=8)
    results, engine = train_with_engine(problem)
    assert not engine.specialized
    assert re.match(f"not specialized: .*{reason}", engine.fallbacks[0])
    assert_same_runs(results, train_eagerly(problem), tolerance=0)


def test_constant_that_differs_between_runs_is_not_shared():
    class RandomShiftModel(create_custom_model(lambda model, h, _: h + model.shift)):
        def __init__(self, in_channels, out_channels):
            super().__init__(in_channels, out_channels)
            self.shift = 1e-5 * torch.randn(out_channels)

    _, engine = train_with_engine(create_problem(RandomShiftModel))
    assert engine.fallbacks[0] == "not specialized: the attribute shift differs between runs"


def test_built_ins_and_mini_batches_are_not_specialized():
    graphs = create_graph_data(create_random_graphs(20))
    assert not is_specializable(create_problem("gcn"))
    assert not is_specializable(create_problem(pyg.GraphSAGE, graphs))
