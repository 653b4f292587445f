"""`DataView`: a `Graph` for a `forward(data)` that expects PyG's `Data`."""

from copy import copy
from typing import Any, Self

from hdsbench.errors import ModelContractError
from hdsbench.graph.graph import Graph

_INPUTS = {"x", "edge_index", "edge_weight", "batch"}
_OPERATORS = {"features", "degree", "adjacency", "propagate", "attention", "pool"}


class DataView:
    """Reads from `graph`, and keeps assignments such as `data.x = h` to one forward pass.

    An extra attribute takes precedence over a member of `Graph` with its name, such as `degree`.
    """

    def __init__(self, graph: Graph) -> None:
        vars(self).update({name: values for name, (_, values) in graph.attributes.items()})
        self._graph = graph

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in _OPERATORS and (assigned_names := _INPUTS & vars(self).keys()):
            raise ModelContractError(
                f"forward assigns data.{min(assigned_names)}, which data.{name} would ignore. "
                "Assign to a local variable instead."
            )
        return getattr(self._graph, name)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name] if name in vars(self) else self._graph[name]

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def __contains__(self, name: str) -> bool:
        return vars(self)[name] is not None if name in vars(self) else name in self._graph

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default

    def to(self, device: Any, **options: Any) -> Self:
        """Return this view: the tensors are already on the model's device."""
        return self

    def clone(self) -> Self:
        cloned = copy(self)
        for name in filter(self.__contains__, {*_INPUTS, "edge_attr", *self._graph.attributes}):
            cloned[name] = self[name].clone()
        return cloned
