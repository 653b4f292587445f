"""Memoisation of functions of the graph, whose cost is reported as precomputation."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection
from functools import partial, wraps
from inspect import isfunction
from typing import TYPE_CHECKING, Any, Concatenate

import torch

from hdsbench.torch_compat import suspend_vmap

if TYPE_CHECKING:
    from hdsbench.graph.graph import Graph

Key = tuple[Callable[..., Any], tuple[Any, ...], tuple[tuple[str, Any], ...]]

# The functions that another process can import by name. A nested function may differ per call.
IMPORTABLE_FUNCTIONS: dict[str, Callable[..., Any]] = {}


class Precomputations:
    """The precomputed results of one graph.

    `dependencies[key]` lists the keys that were requested while computing `key`. A missing result
    comes from `resolver(key, compute)`, which the worker replaces to profile and cache it.
    """

    def __init__(self, graph: Graph) -> None:
        # A strong reference would form a cycle, and delay freeing the graph's tensors.
        self._graph = weakref.ref(graph)
        self._call_stack: list[Key] = []
        self.results: dict[Key, Any] = {}
        self.dependencies: dict[Key, list[Key]] = {}
        self.resolver: Callable[[Key, Callable[[], Any]], Any] = lambda _, compute: compute()

    def get(self, key: Key) -> Any:
        if self._call_stack:
            self.dependencies[self._call_stack[-1]].append(key)
        if key not in self.results:
            function, args, kwargs = key
            self.dependencies[key] = []
            self._call_stack.append(key)
            try:
                with torch.no_grad(), suspend_vmap():
                    compute = partial(function, self._graph(), *args, **dict(kwargs))
                    self.results[key] = self.resolver(key, compute)
            finally:
                self._call_stack.pop()
        return self.results[key]

    def recompute(self, retained_keys: Collection[Key]) -> None:
        """Recompute all results except `retained_keys`, so that they can be timed warm."""
        keys = [key for key in self.results if key not in retained_keys]
        for key in keys:
            del self.results[key]
        for key in keys:
            self.get(key)


def get_qualified_name(function: Callable[..., Any]) -> str:
    return f"{function.__module__}:{getattr(function, '__qualname__', '')}"


def precomputed[**Arguments, Result](
    function: Callable[Concatenate[Graph, Arguments], Result],
) -> Callable[Concatenate[Graph, Arguments], Result]:
    """Decorate a function so that it runs once for each graph and combination of arguments.

    All runs and epochs share the result, and other models may too, so it must not be changed. The
    function runs without gradients, and its time is reported as the model's precompute cost.

    Args:
        function: Takes a `Graph`, followed by hashable arguments. Its result must depend on
            nothing else.

    Returns:
        The memoised function, with the same signature.
    """
    if isfunction(function) and not function.__closure__ and "<" not in function.__qualname__:
        IMPORTABLE_FUNCTIONS[get_qualified_name(function)] = function

    @wraps(function)
    def get_result(graph: Graph, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return graph.precomputations.get((function, args, tuple(kwargs.items())))

    return get_result
