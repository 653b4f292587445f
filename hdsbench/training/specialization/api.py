"""Creates the specialised form of a problem, whose runs all replay one recorded model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from hdsbench.graph.graph import Graph
from hdsbench.nn.dropout import Dropout
from hdsbench.registry.forward_parameters import WHOLE_GRAPH_INPUTS, list_forward_parameters
from hdsbench.training.problem import TrainingProblem
from hdsbench.training.randomness import get_host_rng_states
from hdsbench.training.replicas import (
    Replica,
    UnsupportedStrategyError,
    check_attributes_are_equal,
    collect_attributes,
)
from hdsbench.training.specialization.recorder import Recorder
from hdsbench.training.specialization.rewrites import optimize
from hdsbench.training.strategies import EAGER, check_no_shared_state
from hdsbench.training.trace import Trace


@dataclass(frozen=True)
class _Recording:
    """`attributes` are those of the recorded model, which the two functions hold as constants."""

    train: Callable[..., list[Tensor]]
    evaluate: Callable[..., list[Tensor]]
    dropout_rates: list[float]
    attributes: dict[str, Any]


class _SpecializedReplica(Replica):
    """Replays `recording` with the parameters and buffers of `model`, and never calls `model`."""

    def __init__(self, recording: _Recording, model: Module) -> None:
        super().__init__(model)
        check_attributes_are_equal(recording.attributes, collect_attributes(model))
        self._recording = recording
        self.dropout_layers = ModuleList(map(Dropout, recording.dropout_rates))

    def forward(self, graph: Graph) -> list[Tensor]:
        function = self._recording.train if self.training else self._recording.evaluate
        return function(self.dropout_layers, *_list_state(self.model))


def is_specializable(problem: TrainingProblem) -> bool:
    """Whether the model is written for PyG and not on `hdsbench.nn`, and its graph is constant."""
    if not problem.loader_class.is_full_batch:
        return False
    model = problem.instantiate(0)
    modules = {base.__module__ for layer in model.modules() for base in type(layer).__mro__}
    if any(module.startswith("hdsbench.nn.") for module in modules):
        return False
    has_pyg_layer = any(module.startswith("torch_geometric.") for module in modules)
    return has_pyg_layer or list_forward_parameters(model)[0].input_name not in WHOLE_GRAPH_INPUTS


def specialize(problem: TrainingProblem, trace: Trace) -> TrainingProblem:
    """`trace` is of an eager epoch. Raises UnsupportedStrategyError if the results differ."""
    if reason := trace.eager_only_reason or trace.state_change:
        raise UnsupportedStrategyError(reason)
    specialized = replace(problem, wrap_model=partial(_SpecializedReplica, _record(problem)))
    EAGER.check_against_eager(specialized, reference=problem)
    return specialized


def _record(problem: TrainingProblem) -> _Recording:
    problem.isolation.restore()
    replica = Replica(problem.build(0))
    attributes, rng_states = collect_attributes(replica.model), get_host_rng_states()
    recorder, forward = Recorder(_list_state(replica.model)), partial(replica, problem.graph)
    replica.train()
    # The later passes reject a model that reuses a result of this one.
    recorder.record(forward)
    replica.eval()
    with torch.no_grad():
        evaluation = recorder.record(forward)
    replica.train()
    training = recorder.record(forward)
    check_no_shared_state(problem, rng_states)
    for program in (training, evaluation):
        optimize(program)
    return _Recording(training.compile(), evaluation.compile(), training.dropout_rates, attributes)


def _list_state(model: Module) -> list[Tensor]:
    return [*model.parameters(), *model.buffers()]
