"""`Model(transform=...)` gives a model what PyG's own loader would."""

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
import torch_geometric.transforms as T
from hypothesis import given
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_dense_adj

import hdsbench
from hdsbench.errors import ModelContractError
from hdsbench.graph.transform import apply_transform
from hdsbench.training.forward_call import call_model
from helpers.graph_factories import (
    create_graph_data,
    create_random_graphs,
    create_small_data,
    networkx_graphs,
)
from helpers.pyg_models import WeightedGCN
from helpers.training import create_problem

GDC = T.GDC(sparsification_kwargs={"method": "topk", "k": 3, "dim": 0})


def to_pyg(graph):
    return Data(graph.x.clone(), graph.edge_index.clone(), edge_weight=graph.edge_weight)


def to_dense(data, weights):
    return to_dense_adj(data.edge_index, edge_attr=weights, max_num_nodes=data.num_nodes)[0]


def create_transformed_problem(transform, data=None, build=WeightedGCN):
    return create_problem(hdsbench.Model("net", build, transform=transform), data)


@pytest.mark.parametrize(
    "transform",
    [
        T.Compose([T.OneHotDegree(12), T.GCNNorm(), T.VirtualNode()]),
        T.Compose([T.SIGN(2), T.AddRandomWalkPE(3), T.TwoHop()]),
    ],
)
@given(networkx_graphs())
def test_selected_batch_equals_pyg_batch(transform, graphs):
    graph = hdsbench.Graph.from_data(create_graph_data(graphs, features=3))
    indices = torch.arange(len(graphs)).flip(0)
    actual = apply_transform(graph, transform).select(indices)
    expected = Batch.from_data_list([transform(to_pyg(graph.select(i[None]))) for i in indices])
    for name in set(expected.keys()) - {"edge_index", "edge_weight", "edge_type"}:
        torch.testing.assert_close(actual[name], expected[name])
    for name in ("edge_weight", "edge_type"):
        matrices = (to_dense(data, getattr(data, name, None)) for data in (actual, expected))
        torch.testing.assert_close(*matrices)


def test_directed_weights_of_gdc_reach_the_model():
    base = create_small_data()
    data = hdsbench.NodeData(
        base.x, base.edge_index, base.y, edge_weight=np.full(base.edge_index.shape[1], 2)
    )
    problem = create_transformed_problem(GDC, data)
    expected = GDC(to_pyg(hdsbench.Graph.from_data(data)))
    actual = call_model(problem.build(0).eval(), problem.graph)
    module = problem.build(0).eval()
    torch.testing.assert_close(actual, module(expected.x, expected.edge_index, expected.edge_attr))
    dense = to_dense(expected, expected.edge_attr)
    assert not torch.allclose(dense, dense.T)
    torch.testing.assert_close(problem.graph.adj_t.to_dense(), dense.T)


@pytest.mark.parametrize("transform", [GDC, T.AddSelfLoops(), T.GCNNorm()])
def test_operators_reject_edges_that_they_would_misread(transform):
    graph = create_transformed_problem(transform).graph
    with pytest.raises(ModelContractError, match="Use edge_index or adj_t"):
        graph.propagate(graph.x)


def test_operators_accept_new_undirected_edges():
    graph = create_transformed_problem(T.VirtualNode()).graph
    expected = to_dense(graph, None) @ graph.x
    torch.testing.assert_close(graph.adjacency() @ graph.x, expected)


def test_sparse_tensor_with_weights_is_passed_as_edge_index():
    def build(in_channels, out_channels):
        layer = pyg.GCNConv(in_channels, out_channels, normalize=False)
        return pyg.Sequential("x, edge_index", [(layer, "x, edge_index -> x")])

    problem = create_transformed_problem(T.Compose([T.GCNNorm(), T.ToSparseTensor()]), build=build)
    module, graph = problem.build(0), hdsbench.Graph.from_data(create_small_data())
    expected = graph.propagate(module[0].lin(graph.x))
    torch.testing.assert_close(call_model(module, problem.graph), expected)


def test_attributes_of_replaced_edges_are_dropped():
    def reverse_order(data):
        data.edge_index = data.edge_index.flip(1)
        return data

    data = hdsbench.NodeData(None, [[0, 1], [1, 2]], [0, 1, 0], edge_attr=[[1], [2]])
    graph = hdsbench.Graph.from_data(data)
    assert apply_transform(graph, reverse_order).edge_attr is None
    assert torch.equal(apply_transform(graph, T.Constant()).edge_attr, graph.edge_attr)


def test_transform_sees_no_labels_and_changes_only_a_copy():
    def overwrite(data):
        assert set(data.keys()) == {"x", "edge_index"}
        data.x.zero_()
        data.edge_index.zero_()
        return data

    data = create_graph_data(create_random_graphs(6), features=3)
    assert not apply_transform(hdsbench.Graph.from_data(data), overwrite).x.any()
    assert data.x.any()
    assert data.edge_index.any()


def test_random_transform_is_reproducible():
    # From 100 nodes, PyG uses a sparse solver whose starting vector is random.
    data, transform = create_small_data(nodes=120), T.AddLaplacianEigenvectorPE(4, "pe", True)
    first, second = (create_transformed_problem(transform, data).graph.pe for _ in range(2))
    assert torch.equal(first, second)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (T.RemoveIsolatedNodes(), "removes or reorders nodes"),
        (lambda data: data.subgraph(torch.arange(30).flip(0)), "removes or reorders nodes"),
        (lambda data: None, "not NoneType"),
        (T.ToSparseTensor(remove_edge_index=False), "either edge_index or adj_t"),
        (lambda data: data.update({"edge_index": data.edge_index + 30}), "does not exist"),
        (lambda data: Data(edge_index=data.edge_index, num_nodes=30), "x with a row"),
    ],
)
def test_invalid_result_is_an_error(transform, message):
    with pytest.raises(ModelContractError, match=message):
        create_transformed_problem(transform)


@pytest.mark.parametrize("transform", [T.GCNNorm, [T.GCNNorm()]])
def test_transform_must_be_an_instance(transform):
    with pytest.raises(hdsbench.UsageError, match="instance of a transform"):
        hdsbench.Model("net", WeightedGCN, transform=transform)


def test_check_accepts_a_transform_that_adds_nodes():
    results = hdsbench.check(hdsbench.Model("net", pyg.GraphSAGE, transform=T.VirtualNode()))
    outcomes = [result.outcome for result in results if result.check == "permutation equivariance"]
    assert outcomes == ["ok", "ok"]
