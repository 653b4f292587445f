"""The optimiser, class weights, clipping, model losses and metric stopping, against torch's own."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from sklearn.utils.class_weight import compute_class_weight
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

import hdsbench
from hdsbench.errors import ModelContractError
from hdsbench.tasks import MULTICLASS, MULTILABEL
from hdsbench.training.losses import Objective
from hdsbench.training.strategies import EAGER, STACKED
from hdsbench.training.supervision import Supervision
from hdsbench.training.validation_scores import ValidationScorer
from helpers.built_ins import REGISTRY
from helpers.graph_factories import create_graph_data, create_random_graphs, create_small_data
from helpers.training import assert_same_runs, create_problem, train_eagerly, train_with_engine

EPOCHS = 12
METRICS = ["accuracy", "macro-f1", "roc-auc", "average-precision"]


class TwoLayerModel(torch.nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear1 = torch.nn.Linear(in_features, 8)
        self.linear2 = torch.nn.Linear(8, out_features)
        self.gain = torch.nn.Parameter(torch.tensor(1.0))

    def forward(self, graph):
        return self.gain * self.linear2(graph.propagate(self.linear1(graph.x).tanh()))


def create_imbalanced_data():
    """Return three splits of unequal sizes, in which each part has every class."""
    base, y = create_small_data(nodes=60, density=0.6), np.tile([0, 0, 0, 1, 1, 2], 10)
    splits = [hdsbench.Split(*np.split(np.arange(60), [size, 52])) for size in (13, 22, 33)]
    return hdsbench.NodeData(base.x, base.edge_index, y, splits=splits)


def stop_on_metric(problem, metric):
    protocol = problem.protocol.model_copy(update={"early_stopping": "metric"})
    supervision = [replace(run, metric=metric) for run in problem.supervision]
    return replace(problem, protocol=protocol, supervision=supervision)


def train_reference_run(problem, run):
    """Return the validation losses and the logits of every epoch."""
    model, labels, graph = problem.build(run), problem.supervision[run], problem.graph
    settings = problem.get_run_settings(run)
    optimizer_class = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings["optimizer"]]
    optimizer = optimizer_class(model.parameters(), lr=0.05, weight_decay=0.1)
    weight = settings.get("class_weight")
    if weight == "balanced":
        weight = compute_class_weight(weight, classes=np.arange(3), y=labels.train_labels.numpy())
    weight = None if weight is None else torch.tensor(weight).float()
    compute_loss = problem.model.loss or torch.nn.CrossEntropyLoss(weight)
    losses, outputs = [], []
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        compute_loss(model(graph)[labels.train], labels.train_labels).backward()
        if max_norm := settings["clip_grad_norm"]:
            torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        optimizer.step()
        outputs.append(model(graph).detach())
        losses.append(compute_loss(outputs[-1][labels.val], labels.val_labels).item())
    return losses, outputs


def create_reference_problem(model=TwoLayerModel, **options):
    options = {"epochs": EPOCHS, "patience": EPOCHS, "lr": 0.05, "weight_decay": 0.1} | options
    return create_problem(model, create_imbalanced_data(), **options)


def assert_matches_reference(problem, strategy):
    for run, result in enumerate(strategy.train(problem, range(3))):
        losses, _ = train_reference_run(problem, run)
        assert result.training.curves["val_loss"] == pytest.approx(losses, abs=1e-4)


@pytest.mark.parametrize("strategy", [EAGER, STACKED], ids=lambda strategy: strategy.name)
@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "AdamW"},
        {"class_weight": "Balanced"},
        {"class_weight": "1,2,5"},
        {"clip_grad_norm": 0.1},
    ],
    ids=str,
)
def test_setting_matches_torch(settings, strategy):
    assert_matches_reference(create_reference_problem(**settings), strategy)


def test_trials_in_one_stack_keep_their_own_settings():
    trials = [{"optimizer": "adamw"}, {"clip_grad_norm": 0.1}, {"class_weight": "balanced"}]
    assert_matches_reference(replace(create_reference_problem(), run_overrides=trials), STACKED)


def compute_spread_loss(logits, labels):
    """Depends on all items jointly, so padding would change it."""
    return cross_entropy(logits, labels, label_smoothing=0.2) + logits.std(0).sum()


@pytest.mark.parametrize("strategy", [EAGER, STACKED], ids=lambda strategy: strategy.name)
def test_model_loss_replaces_cross_entropy(strategy):
    model = hdsbench.Model("test", TwoLayerModel, loss=compute_spread_loss)
    assert "class_weight" not in model.settings
    assert_matches_reference(create_reference_problem(model), strategy)


def test_model_loss_must_be_scalar():
    model = hdsbench.Model("test", TwoLayerModel, loss=torch.nn.CrossEntropyLoss(reduction="none"))
    with pytest.raises(ModelContractError, match=r"scalar tensor, not \[13\]"):
        EAGER.train(create_reference_problem(model), [0])


def test_constructor_that_declares_a_training_setting_receives_it():
    class DeclaringModel(TwoLayerModel):
        def __init__(self, in_features, out_features, optimizer="sgd", class_weight=3):
            assert (optimizer, class_weight) == ("sgd", 3)
            super().__init__(in_features, out_features)

    problems = map(create_reference_problem, [DeclaringModel, TwoLayerModel])
    assert_same_runs(*map(train_eagerly, problems), tolerance=0)


def test_class_weight_of_another_length_is_unsupported():
    with pytest.raises(hdsbench.Unsupported, match="2 entries, and the dataset has 3 classes"):
        EAGER.train(create_reference_problem(class_weight=[1, 2]), [0])


def create_supervision(labels, metric=None):
    items = torch.arange(len(labels))
    return Supervision(items, labels, items, labels, items, metric)


def test_balanced_weights_give_both_labels_of_a_binary_task_equal_mass():
    logits, labels = torch.randn(4, 2), torch.tensor([[1, 0], [0, -1], [0, 1], [0, 1]])
    objective = Objective.create(MULTILABEL, 2, [create_supervision(labels)], ["balanced"], None)
    weights = torch.tensor([[2, 3 / 2], [2 / 3, 0], [2 / 3, 3 / 4], [2 / 3, 3 / 4]])
    total = binary_cross_entropy_with_logits(logits, labels.float(), weights, reduction="sum")
    torch.testing.assert_close(objective.build_loss([labels])(logits[None])[0], total / 7)


@pytest.mark.parametrize("is_stacked_metric", [True, False], ids=["device", "host"])
def test_metric_stopping_keeps_the_first_best_epoch(is_stacked_metric):
    metric = REGISTRY.metrics.get("macro-f1")
    metric = metric if is_stacked_metric else replace(metric, compute_stacked=None)
    problem = stop_on_metric(create_reference_problem(), metric)
    results, loss_epochs = STACKED.train(problem, range(3)), []
    for run, (result, labels) in enumerate(zip(results, problem.supervision, strict=True)):
        losses, outputs = train_reference_run(problem, run)
        predictions = (logits[labels.val].argmax(1) for logits in outputs)
        best = np.argmax([f1_score(labels.val_labels, y, average="macro") for y in predictions])
        assert result.training.best_epoch == best + 1
        np.testing.assert_allclose(result.logits, outputs[best][labels.nodes], atol=1e-4)
        loss_epochs.append(np.argmin(losses) + 1)
    assert loss_epochs != [result.training.best_epoch for result in results]


@pytest.mark.parametrize("name", METRICS)
def test_all_options_stack_and_capture(name, device):
    settings = {"optimizer": "adamw", "class_weight": "balanced", "clip_grad_norm": 0.1}
    problem = create_reference_problem(device=device, **settings)
    problem = stop_on_metric(problem, REGISTRY.metrics.get(name))
    results, engine = train_with_engine(problem)
    assert (engine.name, engine.fallbacks) == ("stacked+captured", [])
    assert_same_runs(results, train_eagerly(problem))


def test_host_metric_is_not_captured(device):
    metric = replace(REGISTRY.metrics.get("accuracy"), compute_stacked=None)
    problem = stop_on_metric(create_reference_problem(device=device), metric)
    results, engine = train_with_engine(problem)
    assert engine.name == "stacked"
    assert engine.fallbacks[0] == "not stacked+captured: the metric accuracy has no compute_stacked"
    assert_same_runs(results, train_eagerly(problem))


def test_metric_stopping_on_mini_batches_follows_a_lower_is_better_metric():
    def compute_log_loss(labels, probabilities):
        return -np.log(probabilities[np.arange(len(labels)), labels]).mean()

    problem = create_problem(TwoLayerModel, create_graph_data(create_random_graphs(30)), lr=0.2)
    metric = hdsbench.Metric("log-loss", compute_log_loss, higher_is_better=False)
    assert_same_runs(train_eagerly(stop_on_metric(problem, metric)), train_eagerly(problem))


def test_metric_that_is_never_defined_is_unsupported():
    problem = stop_on_metric(create_reference_problem(), REGISTRY.metrics.get("roc-auc"))
    supervision = [replace(run, val_labels=run.val_labels * 0) for run in problem.supervision]
    with pytest.raises(hdsbench.Unsupported, match="undefined on the validation items"):
        EAGER.train(replace(problem, supervision=supervision), [0])


@given(
    st.sampled_from(METRICS),
    st.sampled_from([MULTICLASS, MULTILABEL]),
    st.integers(2, 4),
    st.lists(st.integers(1, 12), min_size=1, max_size=3),
    st.integers(0, 1000),
)
def test_stacked_metrics_equal_the_recorded_ones(name, target, output_count, sizes, seed):
    rng, metric = np.random.default_rng(seed), REGISTRY.metrics.get(name)
    # Rows are sampled from four distinct ones, so that scores tie.
    logits = rng.normal(size=(4, output_count))[rng.integers(4, size=(len(sizes), 12))]
    rows = [rng.permutation(12)[:size] for size in sizes]
    labels = [
        rng.integers(output_count, size=size)
        if target is MULTICLASS
        else rng.integers(-1, 2, (size, output_count))
        for size in sizes
    ]
    supervision = [create_supervision(torch.tensor(y), metric) for y in labels]
    scorer = ValidationScorer(target, supervision, list(map(torch.tensor, rows)))
    for replica, score in enumerate(scorer(torch.tensor(logits).float())):
        arguments = labels[replica], logits[replica, rows[replica]].astype(np.float32)
        if score.isnan():
            with pytest.raises(ValueError, match=r"two classes|none of the tasks"):
                metric.score(*arguments)
        else:
            assert score.item() == pytest.approx(metric.score(*arguments))
