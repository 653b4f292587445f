"""Calls a module on a `Graph`, whichever inputs its `forward` declares."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from hdsbench.data.attributes import Attribute
from hdsbench.errors import ModelContractError, Unsupported
from hdsbench.graph.data_view import DataView
from hdsbench.graph.graph import Graph
from hdsbench.registry.data_parameters import MISSING_INPUT_REASONS
from hdsbench.registry.forward_parameters import ForwardParameter, list_forward_parameters

_TENSOR_INPUTS = ("x", "edge_index", "adj_t", "edge_weight", "edge_attr", "batch", "pos")
# Only a required parameter receives one of these, and only if the graph has no such input.
_FALLBACK_INPUTS: dict[str, Callable[[Graph], Any]] = {
    "edge_weight": lambda graph: graph.x.new_ones(graph.num_edges),
    "batch": lambda graph: graph.edge_index.new_zeros(graph.num_nodes),
    "batch_size": lambda graph: graph.num_graphs,
    "num_graphs": lambda graph: graph.num_graphs,
    "num_nodes": lambda graph: graph.num_nodes,
    "ptr": lambda graph: graph.ptr,
}


class Arguments(NamedTuple):
    positional: list[Any]
    keywords: dict[str, Any]


class ForwardCall:
    """`ForwardCall(module)(graph)` returns the module's output.

    The arguments depend on the graph alone, so they are the constants of a traced forward pass.
    """

    def __init__(self, module: Module) -> None:
        self._module = module
        self._parameters = list_forward_parameters(module)
        self._omits_edge_attr = _is_pyg_model_without_edge_dim(module)

    def __call__(self, graph: Graph) -> Any:
        positional, keywords = self.bind_arguments(graph)
        return self._module(*positional, **keywords)

    def bind_arguments(self, graph: Graph) -> Arguments:
        """Raise Unsupported or ModelContractError if `graph` lacks a required input."""
        arguments = Arguments([], {})
        for parameter in self._parameters:
            value = self._get_input(parameter, graph)
            if value is None and parameter.is_required:
                value = _create_fallback_input(parameter, graph)
            if parameter.is_positional:
                arguments.positional.append(value)
            elif value is not None:
                arguments.keywords[parameter.name] = value
        return arguments

    def _get_input(self, parameter: ForwardParameter, graph: Graph) -> Any:
        name = parameter.input_name
        if name == "graph":
            return graph
        if name == "data":
            return DataView(graph)
        if parameter.name in graph.attributes:
            return graph[parameter.name]
        if getattr(graph, "has_only_adj_t", False):
            # PyG's layers take adj_t as their edge_index, and read the weights from it.
            if name == "edge_index":
                return graph.adj_t
            if name == "edge_weight" and not parameter.is_required:
                return None
        if name == "edge_attr" and self._omits_edge_attr and not parameter.is_required:
            return None
        return getattr(graph, name) if name in _TENSOR_INPUTS else None


def call_model(module: Module, graph: Graph) -> Tensor:
    return ForwardCall(module)(graph)


def _is_pyg_model_without_edge_dim(module: Module) -> bool:
    """PyG's models pass `edge_attr` to their layers, which fail on it unless given `edge_dim`."""
    is_pyg_forward = str(type(module).forward.__module__).startswith("torch_geometric.nn.models")
    return is_pyg_forward and not any(
        getattr(layer, "edge_dim", None) for layer in module.modules()
    )


def _create_fallback_input(parameter: ForwardParameter, graph: Graph) -> Any:
    name = parameter.input_name
    if name in _FALLBACK_INPUTS:
        return _FALLBACK_INPUTS[name](graph)
    if name in MISSING_INPUT_REASONS:
        raise Unsupported(MISSING_INPUT_REASONS[name])
    valid_names = ", ".join(dict.fromkeys(["graph", "data", *_TENSOR_INPUTS, *graph.attributes]))
    raise ModelContractError(
        f"forward requires {parameter.name}, which is not an input. Give it a default, or use one "
        f"of these names: {valid_names}. A model never receives labels or masks."
    )


def raise_if_input_is_missing(module: Module, graph: Graph, error: Exception) -> None:
    """Raise Unsupported if `module` raised `error` because an attribute of `graph` is None.

    The attribute is the cause if a placeholder in its place changes the outcome.
    """
    if "None" not in str(error) and not isinstance(error, AssertionError):
        return
    probes = {}
    if graph.edge_attr is None:
        probes["edge_attr"] = replace(graph, edge_attr=graph.x.new_ones(graph.num_edges, 1))
    if graph.pos is None:
        pos = Attribute("node", graph.x.new_ones(graph.num_nodes, 3))
        probes["pos"] = replace(graph, attributes={**graph.attributes, "pos": pos})
    for name, probe in probes.items():
        try:
            with torch.no_grad():
                call_model(module, probe)
        except Exception as probe_error:
            if repr(probe_error) == repr(error):
                continue
        raise Unsupported(MISSING_INPUT_REASONS[name]) from error
