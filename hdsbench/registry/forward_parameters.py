"""Identifies the inputs of a model's `forward` from the names of its parameters."""

import re
from collections.abc import Callable, Iterable
from inspect import Parameter
from types import MethodType
from typing import Any, NamedTuple

from hdsbench.introspection.signatures import get_signature

# The usual spellings of each input. "graph" and "data" are the whole `Graph`.
_INPUT_PATTERNS = {
    "x": r"x|h|input|(node_)?feat(ure)?s?",
    "edge_index": r"edge_?(index|idx|indices)|edges",
    "adj_t": r"adj(_t|_mat(rix)?)?|adjacency",
    "edge_weight": r"edge_weights?",
    "edge_attr": r"edge_(attr|feat(ure)?)s?",
    "batch": r"batch(_(index|idx|vec(tor)?))?",
    "graph": r"graph|g",
    "data": r"(batch_|batched_)?data",
}
WHOLE_GRAPH_INPUTS = ("graph", "data")


class ForwardParameter(NamedTuple):
    """`input_name` is a key of `_INPUT_PATTERNS`, or else `name`, as for an extra attribute."""

    name: str
    input_name: str
    is_required: bool
    is_positional: bool


def list_forward_parameters(module: Any) -> list[ForwardParameter]:
    """Return the parameters of `module.forward` that may receive an input."""
    # PyG's Sequential takes *args, and stores their names.
    if names := getattr(getattr(module, "signature", None), "param_dict", None):
        return _select_parameters([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])
    return _select_parameters(get_signature(module.forward).parameters.values())


def _select_parameters(declared: Iterable[Parameter]) -> list[ForwardParameter]:
    parameters = [
        ForwardParameter(
            parameter.name,
            _find_input_name(parameter.name),
            is_required=parameter.default is Parameter.empty,
            is_positional=parameter.kind is Parameter.POSITIONAL_ONLY,
        )
        for parameter in declared
        if parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    ]
    if not parameters:
        return [ForwardParameter("graph", "graph", is_required=True, is_positional=True)]
    first, *others = parameters
    if not any(parameter.is_required for parameter in others):
        if first.input_name in ("data", "batch"):
            return [ForwardParameter(first.name, "data", is_required=True, is_positional=True)]
        if first.input_name not in ("x", "edge_index", "adj_t", "pos"):
            return [ForwardParameter(first.name, "graph", is_required=True, is_positional=True)]
    return [
        parameter
        for parameter in parameters
        if parameter.is_required or parameter.input_name not in WHOLE_GRAPH_INPUTS
    ]


def list_class_forward_parameters(build: Callable[..., Any]) -> list[ForwardParameter] | None:
    """As `list_forward_parameters` for the instances of `build`, or None if it is a factory."""
    forward = getattr(getattr(build, "func", build), "forward", None)
    if not callable(forward):
        return None
    return _select_parameters(get_signature(MethodType(forward, object())).parameters.values())


def _find_input_name(name: str) -> str:
    matches = (key for key, pattern in _INPUT_PATTERNS.items() if re.fullmatch(pattern, name, re.I))
    return next(matches, name)
