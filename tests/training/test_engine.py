"""Every execution strategy reproduces the eager result, or is skipped with a reason."""

import random
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg

from hdsbench.errors import DivergenceError
from hdsbench.training import capture, strategies
from hdsbench.training.strategies import CAPTURED, STACKED, STACKED_CAPTURED
from hdsbench.training.trace import trace_problem
from helpers.built_ins import list_gradient_models
from helpers.training import (
    assert_same_runs,
    create_problem,
    disable_dropout,
    train_eagerly,
    train_with_engine,
)


def relax_adam_eps_for_batch_norm(problem):
    """BatchNorm leaves gradients of pure rounding error, which the default ε makes full steps."""
    if any(isinstance(layer, torch.nn.BatchNorm1d) for layer in problem.build(0).modules()):
        return replace(problem, adam_eps=strategies.CHECK_ADAM_EPS)
    return problem


@pytest.mark.parametrize("name", list_gradient_models("node"))
def test_built_in_with_dropout_stacks_on_cpu_and_matches_eager(name):
    problem = relax_adam_eps_for_batch_norm(create_problem(name))
    results, engine = train_with_engine(problem)
    assert engine.name == "stacked"
    assert engine.group_size == 3
    assert engine.fallbacks == []
    assert_same_runs(results, train_eagerly(problem))


@pytest.mark.parametrize("name", list_gradient_models("node"))
def test_built_in_results_match_eager_in_every_strategy(name, device):
    problem = disable_dropout(create_problem(name, device=device, runs=2, epochs=8))
    expected = train_eagerly(problem)
    for strategy in (STACKED_CAPTURED, CAPTURED, STACKED):
        assert_same_runs(strategy.train(problem, range(2)), expected)


@pytest.mark.parametrize("name", list_gradient_models("node"))
def test_built_in_weights_match_eager_in_every_strategy(name, device):
    problem = disable_dropout(create_problem(name, device=device, runs=2))
    problem = relax_adam_eps_for_batch_norm(problem)

    def train_last_run_weights(runs, captured):
        trainer = strategies.Trainer(problem, runs)
        run_epoch = capture.CapturedEpoch(trainer) if captured else trainer.run_epoch
        for _ in range(5):
            run_epoch()
        torch.get_device_module(device).synchronize()
        parameters = trainer.replicas.parameters.items()
        return {key: value[-1] if len(runs) > 1 else value for key, value in parameters}

    expected = train_last_run_weights([1], captured=False)
    for runs, captured in [([0, 1], False), ([0, 1], True), ([1], True)]:
        actual = train_last_run_weights(runs, captured)
        torch.testing.assert_close(actual, expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", list_gradient_models("node"))
def test_built_in_with_dropout_uses_fastest_strategy(name, device):
    _, engine = train_with_engine(create_problem(name, device=device, runs=2, epochs=2))
    assert engine.name == "stacked+captured"
    assert engine.fallbacks == []


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("res-gcn", {"norm": "batch"}),
        ("res-gat", {"norm": "layer", "input_linear": True}),
        ("linkx", {"layers": 2}),
        ("sgformer", {"layer_norm": True, "residual": True, "value_projection": True}),
    ],
)
def test_normalization_layers_use_fastest_strategy_and_match_eager(name, settings, device):
    problem = disable_dropout(create_problem(name, device=device, runs=2, epochs=4, **settings))
    problem = relax_adam_eps_for_batch_norm(problem)
    results, engine = train_with_engine(problem)
    assert (engine.name, engine.fallbacks) == ("stacked+captured", [])
    assert_same_runs(results, train_eagerly(problem))


@pytest.mark.parametrize("strategy", [STACKED_CAPTURED, CAPTURED], ids=attrgetter("name"))
def test_each_replay_draws_new_dropout_masks(strategy, device):
    problem = create_problem("mlp", device=device, epochs=6, patience=6, lr=1e-12)
    for result in strategy.train(problem, range(3)):
        assert len(set(result.training.curves["train_loss"])) == 6


class LinearModel(torch.nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = torch.nn.Linear(in_features, out_features)

    def forward(self, graph):
        return self.postprocess(self.linear(graph.x))


class HostReadModel(LinearModel):
    def postprocess(self, z):
        return z / (1 + z.abs().max().item())


class BooleanMaskModel(LinearModel):
    def forward(self, graph):
        return self.linear(graph.x - graph.x[graph.x > 0].mean())


class EpochCounterModel(LinearModel):
    epoch = 0

    def postprocess(self, z):
        self.epoch += self.training
        return z * (2 if self.epoch > 6 else 1)


class RandomAttributeModel(LinearModel):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.rate = random.random()

    def postprocess(self, z):
        return z * self.rate


class ClosureStateModel(LinearModel):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        shift = torch.randn(out_features)[0].item()
        self.postprocess = lambda z: z + shift


class NumPyRandomModel(LinearModel):
    def postprocess(self, z):
        return z * (1 + 1e-4 * self.training * np.random.normal())


class LatePythonRandomModel(EpochCounterModel):
    def postprocess(self, z):
        return super().postprocess(z) * (random.random() if self.training and self.epoch > 6 else 1)


class RandomArrayModel(LinearModel):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.scales = 1 + 1e-4 * np.random.rand(1)

    def postprocess(self, z):
        return z * float(self.scales[0])


class ArrayCounterModel(LinearModel):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.epoch = np.zeros(1)

    def postprocess(self, z):
        self.epoch += self.training
        return z * (2 if self.epoch[0] > 6 else 1)


class GeneratorModel(LinearModel):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.generator = np.random.default_rng(np.random.randint(2**31))

    def postprocess(self, z):
        return z * (1 + 1e-4 * self.training * self.generator.normal())


class BatchNormModel(LinearModel):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.linear = torch.nn.Linear(in_features, out_features, bias=False)
        self.postprocess = torch.nn.BatchNorm1d(out_features)


class DictCounterModel(LinearModel):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.state = {"epoch": 0}

    def postprocess(self, z):
        self.state["epoch"] += self.training
        return z * (2 if self.state["epoch"] > 6 else 1)


class ReboundBufferModel(LinearModel):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.register_buffer("calls", torch.zeros(()))

    def postprocess(self, z):
        self.calls = self.calls + self.training
        return z * (1 + (self.calls > 6))


class ExtraLossModel(LinearModel):
    def postprocess(self, z):
        self.z = z
        return z

    def extra_loss(self):
        return self.z.square().mean()


class LazyParameterModel(LinearModel):
    def forward(self, graph):
        if not hasattr(self, "offsets"):
            self.offsets = torch.nn.Parameter(graph.x.new_zeros(graph.num_nodes, 3))
        return self.linear(graph.x) + self.offsets


class LazyPyGModel(torch.nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.conv = pyg.GCNConv(-1, out_features, cached=True)

    def forward(self, graph):
        return self.conv(graph.x, graph.edge_index)


@pytest.mark.parametrize(
    ("model", "engine_name", "reason"),
    [
        (HostReadModel, "eager", "waits for the device at test_engine.py"),
        (BooleanMaskModel, "stacked", "index waits for the device at test_engine.py"),
        (EpochCounterModel, "stacked", "attribute epoch changes"),
        (RandomAttributeModel, "captured", "attribute rate differs"),
        (ClosureStateModel, "captured", "differ from eager ones"),
        (NumPyRandomModel, "eager", "not stacked: NumPy's random state changes"),
        (LatePythonRandomModel, "eager", "not stacked: Python's random state changes"),
        (RandomArrayModel, "captured", "attribute scales differs"),
        (ArrayCounterModel, "stacked", "attribute epoch changes"),
        (GeneratorModel, "eager", "attribute generator differs"),
        (DictCounterModel, "stacked", "attribute state['epoch'] changes"),
        (ReboundBufferModel, "eager", "tensor calls is replaced"),
    ],
)
def test_user_model_falls_back_with_reason_and_matches_eager(model, engine_name, reason, device):
    problem = create_problem(model, device=device, patience=12)
    results, engine = train_with_engine(problem)
    assert engine.name == engine_name
    assert reason in " ".join(engine.fallbacks)
    assert_same_runs(results, train_eagerly(problem))


@pytest.mark.parametrize(
    "model", [BatchNormModel, ExtraLossModel, LazyParameterModel, LazyPyGModel]
)
def test_user_model_runs_without_fallback_and_matches_eager(model, device):
    problem = create_problem(model, device=device, patience=12)
    results, engine = train_with_engine(problem)
    assert engine.name == "stacked+captured"
    assert engine.fallbacks == []
    assert_same_runs(results, train_eagerly(problem))


def test_lazily_created_parameters_are_trained():
    trainer = strategies.Trainer(create_problem(LazyParameterModel), [0])
    trainer.run_epoch()
    assert trainer.replicas.module.offsets.any()


def test_bias_before_batch_norm_passes_eager_comparison():
    class BiasBeforeBatchNormModel(LinearModel):
        def __init__(self, in_features, out_features):
            super().__init__(in_features, out_features)
            self.conv = pyg.GCNConv(in_features, 16)
            self.head = torch.nn.Sequential(torch.nn.BatchNorm1d(16), torch.nn.Linear(16, 3))

        def forward(self, graph):
            return self.head(self.conv(graph.x, graph.edge_index))

    _, engine = train_with_engine(create_problem(BiasBeforeBatchNormModel))
    assert engine.name == "stacked"


def test_numpy_randomness_blocks_capture():
    class RandomLayerDropModel(LinearModel):
        def postprocess(self, z):
            return z * (np.random.random() < 0.99)

    trace = trace_problem(create_problem(RandomLayerDropModel))
    assert "NumPy's random state" in trace.capture_blocker


@pytest.mark.parametrize(
    ("max_runs", "engine_name", "group_size"), [(3, "stacked", 3), (1, "eager", 1)]
)
def test_stack_is_split_when_out_of_memory(max_runs, engine_name, group_size, monkeypatch):
    problem = create_problem("gcn", runs=10)
    expected, trainer_class = train_eagerly(problem), strategies.Trainer

    def create_memory_limited_trainer(problem, runs):
        torch.empty(2**60 if len(runs) > max_runs else 0, dtype=torch.uint8)
        return trainer_class(problem, runs)

    monkeypatch.setattr(strategies, "Trainer", create_memory_limited_trainer)
    results, engine = train_with_engine(problem)
    assert engine.name == engine_name
    assert engine.group_size == group_size
    assert_same_runs(results, expected)


def test_late_nan_raises_divergence_error():
    class LateNaNModel(EpochCounterModel):
        def postprocess(self, z):
            return super().postprocess(z) * (torch.nan if self.epoch > 6 else 1)

    with pytest.raises(DivergenceError, match="run 0 was nan at epoch 7"):
        train_with_engine(create_problem(LateNaNModel, patience=12))


def test_run_is_independent_of_other_runs_labels():
    problem = create_problem("gat", epochs=30)
    before, _ = train_with_engine(problem)
    for other in problem.supervision[1:]:
        other.train_labels.copy_(other.train_labels.roll(1))
    after, _ = train_with_engine(problem)
    assert after[1].training != before[1].training
    assert after[0].training == before[0].training
    assert np.array_equal(after[0].logits, before[0].logits)
