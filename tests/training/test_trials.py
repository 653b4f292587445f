"""Stacked trials, each against a reference run with torch's Adam."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, dropout

from hdsbench import nn
from hdsbench.nn.dropout import apply_tensor_rate_dropout
from hdsbench.training.strategies import STACKED
from hdsbench.training.trial_grouping import partition_stackable_runs
from helpers.training import create_problem, train_with_engine

RATES = [(0.01, 0.0, 0.5), (0.01, 0.0, 0.0), (0.05, 1e-2, 0.2), (0.002, 1e-4, 0.8)]
EPOCHS = 8


def create_trials_problem(model, device="cpu", setting="dropout", rates=RATES, **settings):
    problem = create_problem(
        model, device=device, runs=len(rates), epochs=EPOCHS, patience=EPOCHS, **settings
    )
    names = ("lr", "weight_decay", setting)
    run_overrides = [dict(zip(names, values, strict=True)) for values in rates]
    return replace(problem, run_overrides=run_overrides)


def compute_reference_val_losses(problem, run):
    model, supervision, graph = problem.build(run), problem.supervision[run], problem.graph
    overrides = problem.run_overrides[run]
    model_groups = getattr(model, "parameter_groups", list)()
    groups = [group | {"params": list(group["params"])} for group in model_groups]
    grouped = {weight for group in groups for weight in group["params"]}
    groups.append({"params": [weight for weight in model.parameters() if weight not in grouped]})
    adam = torch.optim.Adam(groups, overrides["lr"], weight_decay=overrides["weight_decay"])
    for _ in range(EPOCHS):
        adam.zero_grad()
        cross_entropy(model.train()(graph)[supervision.train], supervision.train_labels).backward()
        adam.step()
        yield cross_entropy(model.eval()(graph)[supervision.val], supervision.val_labels).item()


def assert_trials_match_reference(problem, results):
    for run, result in enumerate(results):
        expected = list(compute_reference_val_losses(problem, run))
        np.testing.assert_allclose(result.training.curves["val_loss"], expected, rtol=2e-3)


@pytest.mark.parametrize("model", ["gcn", "gat", "appnp", "hds-gcn", "hds-jk"])
def test_trials_with_different_rates_share_a_stack(model):
    problem = create_trials_problem(model)
    assert [runs for runs, _ in partition_stackable_runs(problem)] == [[0, 1, 2, 3]]
    assert_trials_match_reference(problem, STACKED.train(problem, range(4)))


def test_captured_stack_uses_per_trial_rates(device):
    # Rates this low drop no element, but still differ, and so take the per-replica code path.
    rates = [(lr, decay, 1e-12 * (1 + p)) for lr, decay, p in RATES]
    problem = create_trials_problem("gcn", device, rates=rates)
    results, engine = train_with_engine(problem)
    assert engine.name == "stacked+captured"
    assert engine.group_size == 4
    assert_trials_match_reference(problem, results)


def test_tensor_rate_dropout_has_per_replica_rate_and_unit_mean():
    rates = torch.tensor([0.0, 0.3, 0.8])
    apply_dropout = partial(apply_tensor_rate_dropout, torch.ones(50_000))
    dropped = torch.vmap(apply_dropout, randomness="different")(rates)
    np.testing.assert_allclose((dropped == 0).float().mean(1), rates, atol=0.01)
    np.testing.assert_allclose(dropped.mean(1), 1, atol=0.03)


class IndirectRateModel(nn.Linear):
    """Uses `rate` in ways that a comparison of the replicas' attributes would not detect."""

    def __init__(self, in_features, out_features, rate=0.5, usage="closure"):
        super().__init__(in_features, out_features)
        self.drop = {
            "closure": lambda: lambda x: dropout(x, rate, self.training),
            "truth_value": lambda: nn.Dropout(rate) if rate else torch.nn.Identity(),
            "type": lambda: (
                torch.nn.Dropout(rate) if isinstance(rate, float) else torch.nn.Identity()
            ),
            "torch": lambda: torch.nn.Dropout(rate),
        }[usage]()

    def forward(self, graph):
        return super().forward(self.drop(graph.x))


@pytest.mark.parametrize("usage", ["closure", "truth_value", "type", "torch"])
def test_rate_used_outside_dropout_partitions_trials(usage):
    rates = [*RATES, (0.03, 0.0, 0.5)]
    problem = create_trials_problem(IndirectRateModel, setting="rate", rates=rates, usage=usage)
    assert [runs for runs, _ in partition_stackable_runs(problem)] == [[0, 4], [1], [2], [3]]


def test_diverged_trial_does_not_affect_other_trials():
    problem = create_trials_problem("gcn", rates=[RATES[0], (1e30, 0.0, 0.1), *RATES[1:]])
    results, engine = train_with_engine(problem)
    assert engine.name == "stacked"
    assert not np.isfinite(results[1].training.curves["val_loss"][-1])
    expected = list(compute_reference_val_losses(problem, 2))
    np.testing.assert_allclose(results[2].training.curves["val_loss"], expected, rtol=2e-3)


def test_reported_weights_are_those_of_the_best_epoch():
    problem = create_problem("hds-jk", runs=4, epochs=30, patience=30, lr=0.1)
    result = STACKED.train(problem, range(4))[-1]
    best_epoch = result.training.best_epoch
    assert best_epoch < 30
    shorter_problem = create_problem("hds-jk", runs=4, epochs=best_epoch, patience=30, lr=0.1)
    assert result.details == STACKED.train(shorter_problem, range(4))[-1].details
    assert result.details["gamma"] != problem.build(3).gamma.tolist()
