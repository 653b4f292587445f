"""Every built-in satisfies the contract, and each check detects the violation that it targets."""

import inspect
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import Linear, functional
from torch_geometric.nn import GCNConv
from torch_geometric.utils import degree
from typer.testing import CliRunner

import hdsbench
from hdsbench.cli import app
from hdsbench.testing.contract.api import run_checks
from helpers.built_ins import REGISTRY


@pytest.mark.parametrize("model", REGISTRY.models.items, ids=lambda model: model.name)
def test_built_in_model_satisfies_contract(model):
    if "max_rounds" in model.settings:  # Boosting's rounds are all alike, and only cost time.
        model = replace(model, defaults={"max_rounds": 3})
    results = hdsbench.check(model)
    skipped = {result.check for result in results if result.outcome == "skipped"}
    depends_on_node_order = model.name in ("lanczosnet", "linkx")
    assert skipped == ({"permutation equivariance"} if depends_on_node_order else set())
    engines = {result.explanation for result in results if result.check == "engine"}
    fastest = {"node": "stacked+captured on a GPU, stacked on a CPU", "graph": "mini-batches"}
    expected = {"fitted" if model.uses_fit_predict else fastest[level] for level in model.tasks}
    assert engines == expected


def test_built_in_metrics_and_datasets_pass_and_missing_files_are_skipped():
    results = hdsbench.check("hdsbench_metrics", "demo,cora")
    assert [result.outcome for result in results] == ["ok"] * (4 + 2 * 5) + ["skipped"]


def create_net(forward, initialize=lambda self: None):
    class Net(torch.nn.Module):
        def __init__(self, in_features, out_features, hidden: hdsbench.Count = 4):
            super().__init__()
            self.linear = Linear(in_features, out_features)
            initialize(self)

    Net.forward = forward
    return Net


def run_node_checks(build, **options):
    model = hdsbench.Model("net", build, tasks="node", **options)
    return {result.check: result for result in run_checks([model], (), "cpu", None)}


def embed(self, graph):
    return self.linear(graph.x)


def divide_by_degree(self, graph):
    return self.linear(graph.x) / graph.degree[:, None]


def scale_by_edge_degree(self, graph):
    return self.linear(graph.x) * degree(graph.edge_index[0])[:, None]


def add_unseeded_noise(self):
    self.linear.bias.data += np.random.default_rng().normal()


VIOLATIONS = {
    "output shape": [
        (create_net(lambda self, graph: graph.x), r"shape \[45 nodes, 3 classes\], not \[45, 10\]"),
        (create_net(lambda self, x, y: x), "forward requires y, which is not an input"),
        (create_net(lambda s, g: (embed(s, g), 1) if s.training else embed(s, g)), "not tuple"),
        (lambda inputs, outputs, width: None, "needs a default.*width"),
        (create_net(lambda s, g: embed(s, g).softmax(1)), "returns probabilities"),
        (create_net(lambda s, g: embed(s, g).sigmoid()), "Remove the last sigmoid"),
        (create_net(lambda s, g: embed(s, g).log_softmax(0)), "runs over the nodes"),
        (create_net(lambda s, g: g.pool(embed(s, g))), "classifies only graphs"),
        (create_net(lambda self, graph: 1 / 0), "ZeroDivisionError"),
        (create_net(embed, lambda self: torch.manual_seed(7)), "sets torch's seed"),
    ],
    "finite outputs and gradients": [
        (create_net(lambda s, g: embed(s, g).log()), r"comes from log at test_check\.py"),
        (create_net(lambda s, g: (0 * embed(s, g)).sqrt()), r"gradient of linear\.weight"),
        (create_net(lambda s, g: embed(s, g).detach()), "No gradient"),
    ],
    "training": [
        (create_net(lambda s, g: functional.dropout(embed(s, g))), "training=self.training"),
        (create_net(lambda s, g: s.linear(g.x.data.add_(1))), r"changes graph\.x in place"),
        (create_net(lambda s, g: s.linear(g.x.mul_(1))), r"changes graph\.x in place"),
        (
            create_net(embed, lambda self: setattr(self, "layers", [Linear(2, 2)])),
            r"self\.layers are never",
        ),
    ],
    "same result from the same seed": [
        (create_net(embed, add_unseeded_noise), "Two runs from one seed differ")
    ],
    "permutation equivariance": [
        (create_net(lambda s, g: embed(s, g).T.reshape(-1, 3)), "in another order"),
    ],
    "isolated nodes": [
        (create_net(divide_by_degree), r"With isolated nodes.*div at test_check\.py"),
        (
            create_net(scale_by_edge_degree),
            r"With isolated nodes: RuntimeError.* at test_check\.py",
        ),
    ],
    "sparse features": [
        (create_net(lambda s, g: s.linear(g.features)), "a SparseMatrix: TypeError")
    ],
}


@pytest.mark.parametrize(
    ("check", "build", "message"),
    [(check, *violation) for check, violations in VIOLATIONS.items() for violation in violations],
)
def test_violation_fails_its_check_with_an_explanation(check, build, message):
    with pytest.raises(AssertionError, match=f"^net on nodes, {check}: .*{message}") as error:
        hdsbench.check(hdsbench.Model("net", build, tasks="node"))
    assert str(error.value).count("net on nodes") == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ([0, 4], "With hidden=0"),
        ((8, 4), "must have low < high"),
        ((4, 8, 16), "a list of choices"),
        ([], "a list of choices"),
    ],
)
def test_invalid_search_space_is_explained(entry, message):
    results = run_node_checks(create_net(embed), space={"hidden": entry})
    assert message in results["search space"].explanation


def test_parameter_without_gradient_is_noted():
    build = create_net(embed, lambda self: self.add_module("unused", Linear(2, 2)))
    result = run_node_checks(build)["training"]
    assert result.outcome == "note"
    assert result.explanation == "no gradient reaches unused.weight, unused.bias"


def scale_with_item_call(self, graph):
    return embed(self, graph) / embed(self, graph).abs().max().item()


def add_conv_and_native_layer(self):
    self.conv, self.dropout = GCNConv(3, 3), hdsbench.nn.Dropout(0.5)


def apply_uncached_conv(self, graph):
    return self.conv(embed(self, graph), graph.edge_index)


def test_engine_note_gives_the_location_of_the_fallback():
    def format_location(function):
        return f"at test_check.py:{inspect.getsourcelines(function)[1] + 1}"

    eager = run_node_checks(create_net(scale_with_item_call))["engine"].explanation
    assert eager.startswith("eager on a GPU, eager on a CPU")
    assert eager.count(format_location(scale_with_item_call)) == 2
    build = create_net(apply_uncached_conv, lambda self: self.add_module("conv", GCNConv(3, 3)))
    specialized = run_node_checks(build)["engine"].explanation
    assert specialized == "stacked+captured on a GPU, stacked on a CPU\nSpecialised to the graph."
    build = create_net(apply_uncached_conv, add_conv_and_native_layer)
    stacked = run_node_checks(build)["engine"].explanation
    assert stacked.startswith("stacked on a GPU")
    assert f"{format_location(apply_uncached_conv)}, inside PyG's GCNConv" in stacked


def test_model_that_mutates_its_class_runs_eagerly():
    def count_instances(self):
        type(self).instance_count = getattr(self, "instance_count", 0) + 1

    explanation = run_node_checks(create_net(embed, count_instances))["engine"].explanation
    assert explanation.startswith("eager on a GPU, eager on a CPU")
    assert "changes Net.instance_count" in explanation


def test_inverted_metric_fails():
    def compute_error_rate(labels, probabilities):
        return np.mean(probabilities.argmax(1) != labels)

    with pytest.raises(AssertionError, match="higher_is_better=True"):
        hdsbench.check(hdsbench.Metric("errors", compute_error_rate))


def test_nondeterministic_dataset_fails():
    def load_random_data():
        return hdsbench.NodeData(torch.rand(9, 2), [], [0, 1, 2] * 3)

    with pytest.raises(AssertionError, match="Two loads give different data"):
        hdsbench.check(hdsbench.Dataset("random", load_random_data))


def test_check_preserves_rng_state():
    python_state, torch_state = random.getstate(), torch.get_rng_state()
    hdsbench.check(create_net(embed))
    assert random.getstate() == python_state
    assert torch.equal(torch.get_rng_state(), torch_state)


def test_command_prints_summary_and_sets_exit_code(tmp_path):
    (tmp_path / "broken.py").write_text("import a_missing_package")
    result = CliRunner().invoke(app, ["check", str(tmp_path / "broken.py"), "mlp"])
    assert result.exit_code == 1
    assert "a_missing_package" in result.stdout
    assert "16 passed, 1 failed" in result.stdout
    assert CliRunner().invoke(app, ["check", "--models", "gnc"]).exit_code == 2


@pytest.mark.gpu
def test_cpu_tensor_is_detected_on_a_gpu():
    hdsbench.check("gcn,hds-gcn,gs-svm", device="cuda")
    with pytest.raises(AssertionError, match="device"):
        hdsbench.check(create_net(lambda s, g: embed(s, g) + torch.ones(3)), device="cuda")
