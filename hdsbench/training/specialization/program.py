"""`Program`: a recorded forward pass, as an fx graph and its constants."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx


class Program:
    """A function of a model's dropout layers, parameters and buffers.

    Until `compile`, `meta["value"]` of a node is its constant, or a meta tensor like its result.

    Attributes:
        dropout_rates: The rate of each `nn.Dropout` in the program's first argument.
    """

    def __init__(self) -> None:
        self.graph = fx.Graph()
        self.dropout_layers = self.graph.placeholder("dropout_layers")
        self.dropout_rates: list[float] = []
        self._constant_nodes: dict[int, fx.Node] = {}

    def add_input(self, value: Tensor) -> fx.Node:
        node = self.graph.placeholder(f"state_{len(self.graph.nodes)}")
        set_shape(node, value)
        return node

    def add_constant(self, value: Any) -> fx.Node:
        if id(value) not in self._constant_nodes:
            with self.graph.inserting_after(self.graph.find_nodes(op="placeholder")[-1]):
                node = self.graph.get_attr(f"constant_{len(self._constant_nodes)}")
            node.meta["value"] = value
            self._constant_nodes[id(value)] = node
        return self._constant_nodes[id(value)]

    def add_call(self, before: fx.Node, function: Callable[..., Any], *args: Any) -> fx.Node:
        with self.graph.inserting_before(before):
            return self.graph.call_function(function, args)

    def replace(self, node: fx.Node, function: Callable[..., Any], *args: Any) -> None:
        node.op, node.target, node.args, node.kwargs = "call_function", function, args, {}

    def remove_unused_nodes(self) -> None:
        for node in reversed(self.graph.nodes):
            is_call = node.op in ("call_function", "call_method")
            if is_call and not node.users and not node.meta.get("has_side_effect"):
                self.graph.erase_node(node)

    def compile(self) -> Callable[..., list[Tensor]]:
        """Return the program as a Python function, which holds only the constants that it uses."""
        self.remove_unused_nodes()
        for node in self._constant_nodes.values():
            if not node.users:
                self.graph.erase_node(node)
        constants = {
            node.target: node.meta["value"] for node in self.graph.find_nodes(op="get_attr")
        }
        for node in self.graph.nodes:
            node.meta.clear()
        return fx.GraphModule(constants, self.graph).forward


def set_shape(node: fx.Node, value: Tensor) -> None:
    node.meta["value"] = torch.empty(value.shape, dtype=value.dtype, device="meta")


def get_constant(argument: Any) -> Any:
    """Return the value of a constant node, and None for any other argument."""
    is_constant = isinstance(argument, fx.Node) and argument.op == "get_attr"
    return argument.meta["value"] if is_constant else None
