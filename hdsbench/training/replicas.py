"""One or more instances of a model, evaluated in a single call."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call, stack_module_state, vmap
from torch.nn import Module

from hdsbench.graph.graph import Graph
from hdsbench.introspection.object_graph import (
    ARRAY_TYPES,
    GENERATOR_TYPES,
    SCALAR_TYPES,
    compute_checksum,
    walk_references,
)
from hdsbench.training.forward_call import ForwardCall

_MODULE_INTERNALS = set(vars(Module()))


class UnsupportedStrategyError(Exception):
    """An execution strategy would not reproduce the model's eager result."""


class Replica(Module):
    """One run's model. `extra_loss` is called in `forward`, while the run's weights are bound."""

    def __init__(self, model: Module) -> None:
        super().__init__()
        self.model: Any = model
        self._call_model = ForwardCall(model)

    def forward(self, graph: Graph) -> list[Tensor]:
        logits = self._call_model(graph)
        if self.training and hasattr(self.model, "extra_loss"):
            return [logits, self.model.extra_loss()]
        return [logits]


class Replicas:
    """A single module is called directly. Several are stacked and evaluated under `vmap`."""

    def __init__(self, replicas: Sequence[Replica]) -> None:
        self._template, self.count = replicas[0], len(replicas)
        self.module: Module = self._template.model
        # Under vmap the template holds the stacked tensors, so its parameters are mapped by name.
        self.parameter_names = {tensor: name for name, tensor in self._template.named_parameters()}
        self.parameters: dict[str, Tensor]
        if self.count == 1:
            self.parameters = dict(self._template.named_parameters())
            self.buffers = dict(self._template.named_buffers())
            return
        template_attributes = collect_attributes(self.module)
        for other in replicas[1:]:
            check_attributes_are_equal(template_attributes, collect_attributes(other.model))
        self.parameters, self.buffers = stack_module_state([*replicas])

    def __call__(self, graph: Graph, training: bool) -> list[Tensor]:
        """Return logits [replicas, nodes, classes], then in training any extra loss [replicas]."""
        self._template.train(training)
        if self.count == 1:
            return [output[None] for output in self._template(graph)]

        def call_replica(state: dict[str, Tensor]) -> list[Tensor]:
            return functional_call(self._template, state, (graph,))

        return vmap(call_replica, randomness="different")(self.parameters | self.buffers)


def collect_attributes(module: Module) -> dict[str, Any]:
    """Return the scalars and tensors that `module` holds outside its parameters and buffers.

    A NumPy array or a random generator is represented by its checksum.
    """
    roots = [
        (f"{prefix}.{name}".lstrip("."), value)
        for prefix, child in module.named_modules()
        for name, value in vars(child).items()
        if name not in _MODULE_INTERNALS
    ]
    attributes: dict[str, Any] = {}
    for path, value in walk_references(roots, should_enter=lambda value: not callable(value)):
        if isinstance(value, (*SCALAR_TYPES, Tensor)) and value is not None:
            attributes[path] = value
        elif isinstance(value, (*ARRAY_TYPES, *GENERATOR_TYPES)):
            attributes[path] = compute_checksum(value)
    return attributes


def check_attributes_are_equal(left: dict[str, Any], right: dict[str, Any]) -> None:
    if name := find_first_difference(left, right):
        raise UnsupportedStrategyError(f"the attribute {name} differs between runs")


def find_first_difference(left: dict[str, Any], right: dict[str, Any]) -> str | None:
    for name in left | right:
        left_value, right_value = left.get(name), right.get(name)
        if isinstance(left_value, Tensor) and isinstance(right_value, Tensor):
            if left_value is not right_value and not torch.equal(left_value, right_value):
                return name
        elif type(left_value) is not type(right_value) or left_value != right_value:
            return name
    return None
