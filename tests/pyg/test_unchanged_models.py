"""Models that are written for PyG run without an edit."""

import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
import torch_geometric.transforms as T
from torch.nn import Linear, Module

import hdsbench
from hdsbench.errors import ModelContractError
from hdsbench.introspection.definition_digest import digest_definition
from hdsbench.registry.pyg_models import PYG_MODEL_NAMES
from hdsbench.registry.registry import Registry
from hdsbench.runner.plan import find_incompatibility
from hdsbench.testing.contract.synthetic_data import SyntheticDataSpec
from hdsbench.training.forward_call import ForwardCall, call_model
from hdsbench.training.warm_up import create_warm_trainer
from helpers import pyg_models
from helpers.built_ins import REGISTRY
from helpers.commands import read_records_by_model
from helpers.training import (
    assert_same_runs,
    create_problem,
    train_eagerly,
    train_with_engine,
)


def create_data(level="node", has_optional_inputs=False):
    return SyntheticDataSpec(level, has_optional_inputs=has_optional_inputs).create_data()


def create_module(forward):
    return type("Net", (Module,), {"forward": forward})()


def assert_trains(model, data):
    problem = create_problem(model, data, runs=1, epochs=8, patience=8, lr=0.001)
    create_warm_trainer(problem)
    (result,) = train_eagerly(problem)
    first_loss, *later_losses = result.training.curves["train_loss"]
    assert min(later_losses) < first_loss


@pytest.mark.parametrize("build", pyg_models.NODE_MODELS)
def test_node_model_trains(build):
    assert_trains(build, create_data())


@pytest.mark.parametrize("build", [*pyg_models.GRAPH_MODELS, *pyg_models.NODE_MODELS[::3]])
def test_graph_model_trains(build):
    assert_trains(build, create_data("graph", has_optional_inputs=True))


@pytest.mark.parametrize("name", PYG_MODEL_NAMES)
def test_stock_model_trains_on_data_with_edge_features(name):
    for level in REGISTRY.models.get(name).tasks:
        assert_trains(name, create_data(level, has_optional_inputs=True))


def test_stock_model_equals_a_direct_call_with_weights():
    base = create_data(has_optional_inputs=True)
    weights = np.arange(base.edge_index.shape[1]) % 5
    data = hdsbench.NodeData(
        base.x, base.edge_index, base.y, edge_weight=weights, edge_attr=base.edge_attr
    )
    for name, settings in [("pyg:GCN", {}), ("pyg:GAT", {"v2": True, "heads": 2})]:
        problem = create_problem(name, data, **settings)
        module, graph = problem.build(0).eval(), problem.graph
        expected = module(graph.x, graph.edge_index, graph.edge_weight)
        assert torch.equal(call_model(module, graph), expected)
    module = create_problem(partial(pyg.GAT, edge_dim=4), data).build(0)
    assert "edge_attr" in ForwardCall(module).bind_arguments(graph).keywords


def test_inputs_are_bound_by_name():
    graph = hdsbench.Graph.from_data(create_data(has_optional_inputs=True))

    def forward(self, edge_features, pos, edges, /, feats, *, batch, edge_weight, scale=2):
        return locals()

    inputs = call_model(create_module(forward), graph)
    assert inputs["edge_features"] is graph.edge_attr
    assert inputs["pos"] is graph.attributes["pos"].values
    assert inputs["edges"] is graph.edge_index
    assert inputs["feats"] is graph.x
    assert inputs["batch"].tolist() == [0] * 45
    assert inputs["edge_weight"].tolist() == [1] * graph.num_edges
    assert inputs["scale"] == 2


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, graph, h=None: (graph, h),
        lambda self, inputs, batch=None: (inputs, batch),
        lambda self, *args: (*args, None),
    ],
)
def test_forward_of_a_graph_gets_nothing_else(forward):
    graph = hdsbench.Graph.from_data(create_data("graph"))
    assert call_model(create_module(forward), graph) == (graph, None)


def test_assignment_to_data_lasts_for_one_call():
    graph = hdsbench.Graph.from_data(create_data())
    module = create_module(lambda self, data: data)
    data = call_model(module, graph)
    assert torch.equal(data.propagate(data.x), graph.propagate(graph.x))
    data.clone().x.zero_()
    data.x = data.x + 1
    assert torch.equal(data["x"], graph.x + 1)
    assert call_model(module, graph).x is graph.x
    assert graph.x.any()
    with pytest.raises(ModelContractError, match=r"assigns data\.x"):
        _ = data.features
    for name in ("y", "train_mask"):
        assert name not in data
        with pytest.raises(AttributeError, match="never receives labels"):
            getattr(data, name)


@pytest.mark.parametrize("multiply", [torch.spmm, torch.sparse.mm, torch.mm, torch.matmul])
def test_sparse_products_equal_dense_ones(multiply):
    graph = hdsbench.Graph.from_data(create_data())
    dense = torch.zeros(45, 45).index_put(tuple(graph.edge_index), torch.tensor(1.0))
    for matrix in (graph.adjacency(), graph.adj_t):
        torch.testing.assert_close(multiply(matrix, graph.x), dense @ graph.x)


class Reader(Module):
    def __init__(self, in_channels, out_channels, mode="optional"):
        super().__init__()
        self.mode = mode
        self.conv = pyg.GINEConv(Linear(in_channels, out_channels), edge_dim=4)

    def forward(self, data):
        if self.mode == "bug":
            return self.conv.nn(data.x) * (data.edge_attr is None) * data.edge_weight
        if self.mode == "optional" and data.edge_attr is None:
            return self.conv.nn(data.x)
        return self.conv(data.x, data.edge_index, data.edge_attr)


@pytest.mark.parametrize(
    ("build", "level", "reason"),
    [
        (pyg_models.EdgePNA, "graph", "no edge features"),
        (partial(Reader, mode="required"), "node", "no edge features"),
        (pyg_models.PointNet, "graph", "no pos"),
        (pyg_models.PooledGIN, "node", "one row for each graph"),
        (pyg.LINKX, "node", None),
        (Reader, "node", None),
    ],
)
def test_missing_input_is_unsupported(build, level, reason):
    problem = create_problem(build, create_data(level))
    if reason is None:
        assert call_model(problem.build(0), problem.graph).shape == (45, 3)
    else:
        with pytest.raises(hdsbench.Unsupported, match=reason):
            problem.build(0)


def test_unrelated_error_is_not_blamed_on_edge_features():
    with pytest.raises(TypeError, match="NoneType"):
        create_problem(partial(Reader, mode="bug"), create_data()).build(0)


def test_declared_requirements_are_known_without_running():
    plain, featured = create_data("graph"), create_data("graph", has_optional_inputs=True)
    model = hdsbench.Model("net", pyg_models.EdgePNA)
    assert "no edge features" in find_incompatibility(model, plain)
    assert find_incompatibility(model, featured) is None
    transformed = hdsbench.Model("net", pyg_models.EdgePNA, transform=T.Distance())
    assert find_incompatibility(transformed, plain) is None
    assert "not graphs" in find_incompatibility(REGISTRY.models.get("pyg:linkx"), plain)


def test_degree_histogram_equals_pyg():
    problem = create_problem(pyg_models.EdgePNA, create_data("graph", has_optional_inputs=True))
    degrees = np.bincount(problem.graph.edge_index[1])
    scaler = problem.build(0).conv.aggr_module
    assert scaler.init_avg_deg_log == pytest.approx(np.log(degrees + 1).mean())


class Hooked(pyg_models.LazyGraphConv):
    reported = ("lin.bias",)

    def extra_loss(self):
        return self.lin.bias.square().sum()

    def parameter_groups(self):
        return [{"params": [self.lin.weight], "lr": 0.0}]

    def lr_factor(self, schedule):
        return schedule.factor * 0.9


def test_model_with_optional_methods_stacks():
    problem = create_problem(Hooked, create_data())
    results, engine = train_with_engine(problem)
    assert engine.name == "stacked"
    assert_same_runs(results, train_eagerly(problem))
    assert len(results[0].details["lin.bias"]) == 3


def test_check_accepts_pyg_models():
    results = hdsbench.check(pyg_models.EdgePNA, "pyg:linkx")
    outcomes = {(result.subject, result.check): result.outcome for result in results}
    assert outcomes["EdgePNA on nodes", "output shape"] == "skipped"
    assert outcomes["EdgePNA on graphs", "permutation equivariance"] == "ok"
    assert outcomes["pyg:LINKX on nodes", "training"] == "ok"


def test_objects_get_distinct_names():
    builds = [partial(pyg.GCN, hidden_channels=width) for width in (4, 8)]
    builds += [partial(Reader, mode=mode) for mode in "ab"] + [pyg.GCN, pyg_models.FeatureMLP]
    models = Registry(user_models=builds).select_models(builds)
    expected = ["my-GCN", "my-GCN-2", "Reader", "Reader-2", "pyg:GCN", "FeatureMLP"]
    assert [model.name for model in models] == expected
    assert [model.uses_graph for model in models] == [True] * 5 + [False]


def test_transform_and_loss_are_part_of_the_definition():
    options = [
        {},
        *({"transform": T.SIGN(hops)} for hops in (1, 2)),
        *({"loss": torch.nn.CrossEntropyLoss(label_smoothing=rate)} for rate in (0.1, 0.2)),
    ]
    digests = [digest_definition(hdsbench.Model("net", Reader, **o).definition) for o in options]
    assert len(set(digests)) == len(options)
    assert digests[0] == digest_definition(Reader)


def test_stock_names_are_in_no_group_and_are_listed_on_error():
    assert REGISTRY.models.get("PyG:graphsage").name == "pyg:GraphSAGE"
    assert not any(model.name.startswith("pyg:") for model in REGISTRY.models.select("all"))
    assert "pyg:GCN" in dict(REGISTRY.list_source_digests())
    with pytest.raises(hdsbench.UsageError, match=r"Valid: .*pyg:GraphSAGE"):
        REGISTRY.models.select("pyg:SAGE")


def test_registry_does_not_import_pyg():
    code = (
        "import sys; from hdsbench.registry.registry import Registry;"
        "Registry().list_source_digests();"
        "sys.exit('torch_geometric' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_stock_and_transformed_models_run_and_rerun(tmp_path):
    def append_slowly(data):
        time.sleep(0.2)
        return T.Constant()(data)

    models = ["pyg:graphsage", hdsbench.Model("wide", pyg.GraphSAGE, transform=append_slowly)]
    options = {"out": tmp_path, "quiet": True, "device": "cpu"}
    settings = {"pyg:GraphSAGE.hidden_channels": 8, "wide.hidden_channels": 8}
    table = hdsbench.run(models, "karate", settings=settings, runs=2, epochs=3, **options)
    assert table.parameters.tolist() == [(2 * width + 1) * 8 + 17 * 2 for width in (34, 35)]
    records = read_records_by_model(tmp_path)
    assert min(records["wide"].cost.precompute_seconds) > 0.2
    assert "torch_geometric" in records["pyg:GraphSAGE"].dependencies.libraries
    (path,) = tmp_path.glob("records/karate.pyg_GraphSAGE.*")
    assert hdsbench.rerun(path, **options)["mean"][0] == table["mean"][0]
