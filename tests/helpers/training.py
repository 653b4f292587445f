"""Creates and trains small problems in the test process, without workers."""

from dataclasses import replace

import numpy as np
import torch

import hdsbench
from hdsbench.config import create_protocol
from hdsbench.messages import Job, RunLabels
from hdsbench.runner.plan import plan_runs
from hdsbench.training.engine import train_runs
from hdsbench.training.problem import TrainingProblem
from hdsbench.training.strategies import EAGER
from hdsbench.training.trace import trace_problem
from helpers.built_ins import REGISTRY
from helpers.graph_factories import create_small_data


def create_job(model, data=None, runs=3, epochs=12, patience=3, **settings):
    model, data = _to_model(model), data or create_small_data()
    if model.name == "gcnii":  # Its layers are all alike, and the default depth only costs time.
        settings = {"layers": 4} | settings
    protocol = create_protocol(runs=runs, epochs=epochs, patience=patience, min_epochs=0)
    labels = [
        RunLabels.from_split(run.seed, run.split, data.y, run.train_folds)
        for run in plan_runs(data, protocol)
    ]
    job = Job.from_data(
        data,
        model=model.name,
        settings=model.resolve(settings, data.level),
        runs=labels,
        metric="accuracy",
        protocol=protocol,
    )
    # TrainingProblem normalises the features in place.
    return replace(job, graph_arrays=job.graph_arrays._replace(x=data.x.copy()))


def create_problem(model, data=None, device="cpu", **options):
    job, metric = create_job(model, data, **options), REGISTRY.metrics.get("accuracy")
    return TrainingProblem.from_job(job, _to_model(model), metric, torch.device(device))


def _to_model(model):
    if isinstance(model, hdsbench.Model):
        return model
    return REGISTRY.models.get(model) if isinstance(model, str) else hdsbench.Model("test", model)


def disable_dropout(problem):
    rates = {name: 0.0 for name in problem.settings if "dropout" in name}
    return replace(problem, settings=problem.settings | rates)


def train_with_engine(problem, budget_bytes=None):
    return train_runs(problem, trace_problem(problem), budget_bytes, lambda runs, epoch: None)


def train_eagerly(problem):
    return [EAGER.train(problem, [run])[0] for run in range(len(problem.seeds))]


def assert_same_runs(actual_runs, expected_runs, tolerance=2e-3):
    for actual, expected in zip(actual_runs, expected_runs, strict=True):
        assert actual.training.best_epoch == expected.training.best_epoch
        assert actual.training.epochs == expected.training.epochs
        np.testing.assert_allclose(actual.logits, expected.logits, atol=tolerance)
        for name, curve in actual.training.curves.items():
            np.testing.assert_allclose(curve, expected.training.curves[name], atol=tolerance)
