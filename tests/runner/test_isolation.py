"""Runs share no state, because one run's training labels may be another's test labels."""

import shutil

import numpy as np
import pytest
import torch
from torch.nn import functional

import hdsbench
from helpers.commands import ROOT, read_records_by_model
from helpers.dense_operators import DenseOperators
from helpers.graph_factories import create_double_graph, create_small_data

PLUGIN = ROOT / "tests/helpers/leaking_plugin.py"
SPLITS = [
    hdsbench.Split(*np.split(np.roll(np.arange(60), 15 * index), [30, 45])) for index in range(4)
]
BASE = create_small_data(nodes=60)
DATA = hdsbench.NodeData(BASE.x, BASE.edge_index, BASE.y, splits=SPLITS)
OPTIONS = {"runs": 4, "epochs": 6, "quiet": True}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def compute_isolated_accuracy():
    """Return the accuracy of dense label propagation that starts from zeros in each split."""
    propagation, accuracies = DenseOperators(create_double_graph(DATA)).gcn.numpy(), []
    for split in SPLITS:
        seeds = np.zeros((60, 3))
        seeds[split.train, DATA.y[split.train]] = 1
        predicted = (propagation @ seeds).astype(np.float32).argmax(1)
        accuracies.append(np.mean(predicted[split.test] == DATA.y[split.test]))
    return 100 * np.mean(accuracies)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plugin")
    (directory / "label_store.py").write_text("LABELS = {}")
    plugin = shutil.copy(PLUGIN, directory)
    options = OPTIONS | {"device": "cpu", "plugins": plugin, "out": directory / "leaderboard"}
    return hdsbench.run("arrays,objects", DATA, **options).set_index("model")


@pytest.mark.parametrize(
    ("model", "array"),
    [
        ("x", "graph.x"),
        ("x-data", "graph.x"),
        ("x-numpy", "graph.x"),
        ("precomputed", "the result of get_prior()"),
        ("nested-precomputed", "the result of get_nested_prior()['parts'][0]"),
        ("global-array", "SHARED_ARRAY"),
        ("nodes", "supervision.nodes"),
    ],
)
def test_write_to_shared_array_is_an_error_that_names_it(results, model, array):
    assert results.status[model] == "error"
    assert f"changes {array} in place" in results.reason[model]


def test_python_state_is_restored_between_runs(results):
    scores = results.loc["clean":"setting", "mean"]
    assert len(scores) == 16
    assert scores.to_dict() == pytest.approx(
        dict.fromkeys(scores.index, compute_isolated_accuracy())
    )


def test_check_detects_in_place_write_in_fit():
    with pytest.raises(AssertionError, match=r"changes graph\.x in place"):
        hdsbench.check("x-numpy", plugins=PLUGIN, device="cpu")


def create_gradient_models():
    """Return local classes, which are pickled by value for the workers."""

    class Base(torch.nn.Module):
        def __init__(self, in_features, out_features):
            super().__init__()
            self.linear = torch.nn.Linear(in_features, out_features)

    class InstanceAverage(Base):
        average = 0

        def forward(self, graph):
            logits = self.linear(graph.x) + self.average
            self.average = logits.detach() if self.training else self.average
            return logits

    class ClassAverage(Base):
        average = 0

        def forward(self, graph):
            logits = self.linear(graph.x) + ClassAverage.average
            ClassAverage.average = logits.detach() if self.training else ClassAverage.average
            return logits

    class DelayedInPlaceWrite(Base):
        def forward(self, graph):
            self.call_count = getattr(self, "call_count", 0) + 1
            if self.call_count > 60:
                graph.x.data[0] += 1
            return self.linear(graph.x.clone())

    class Softmax(Base):
        def forward(self, graph):
            return self.linear(graph.x).softmax(1)

    class DropoutInEvaluation(Base):
        def forward(self, graph):
            return self.linear(functional.dropout(graph.x, 0.5))

    class RandomFeatures(Base):
        def forward(self, graph):
            return self.linear(graph.x + torch.randn_like(graph.x))

    return [
        *(InstanceAverage, ClassAverage, DelayedInPlaceWrite, Softmax, DropoutInEvaluation),
        hdsbench.Model("declared-dropout", DropoutInEvaluation, equivariant=False),
        hdsbench.Model("declared-sampling", RandomFeatures, equivariant=False),
    ]


@pytest.fixture(scope="module", params=DEVICES)
def gradient_records(request, tmp_path_factory):
    leaderboard = tmp_path_factory.mktemp("leaderboard")
    options = OPTIONS | {"epochs": 40, "min_epochs": 40, "device": request.param}
    hdsbench.run(create_gradient_models(), DATA, out=leaderboard, **options)
    return read_records_by_model(leaderboard)


def test_class_state_and_instance_state_give_equal_losses(gradient_records):
    actual, expected = gradient_records["ClassAverage"], gradient_records["InstanceAverage"]
    assert actual.engine.name == "eager"
    for actual_run, expected_run in zip(actual.runs, expected.runs, strict=True):
        losses = expected_run.training.curves["val_loss"]
        assert actual_run.training.curves["val_loss"] == pytest.approx(losses, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("DelayedInPlaceWrite", "changes graph.x in place"),
        ("Softmax", "returns probabilities"),
        ("DropoutInEvaluation", "training=self.training"),
        ("declared-dropout", "training=self.training"),
    ],
)
def test_run_rejects_contract_violation(gradient_records, model, reason):
    assert gradient_records[model].status == "error"
    assert reason in gradient_records[model].failure.reason


def test_non_equivariant_model_may_sample_in_evaluation(gradient_records):
    assert gradient_records["declared-sampling"].status == "ok"


def test_trials_share_no_state(tmp_path):
    class InstanceCounter(torch.nn.Linear):
        instances = []  # noqa: RUF012

        def __init__(self, in_features, out_features):
            super().__init__(in_features, out_features)

        def forward(self, graph):
            if self.training and self not in self.instances:
                self.instances.append(self)
            if len(self.instances) > 1:
                raise RuntimeError("An instance from an earlier run is visible.")
            return super().forward(graph.x)

    table = hdsbench.run(InstanceCounter, DATA, out=tmp_path, tune=3, **OPTIONS | {"runs": 2})
    assert table.status.tolist() == ["ok"]
    assert table.failed_trials.tolist() == [0]
