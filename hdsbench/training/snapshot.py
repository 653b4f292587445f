"""A snapshot of the Python objects that outlive a model instance."""

import random
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from operator import is_
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hdsbench.introspection.object_graph import (
    ARRAY_TYPES,
    GENERATOR_TYPES,
    SCALAR_TYPES,
    Reference,
    can_hold_model_state,
    compute_checksum,
    get_attributes,
    is_interpreter_attribute,
    is_memoized,
    is_user_code,
    walk_references,
)

_UNBOUND = object()
# `from random import shuffle` refers to one of these. They are seeded for each run.
_GLOBAL_GENERATORS = (vars(random)["_inst"], np.random.mtrand._rand, torch.default_generator)


class Snapshot:
    """The state of all objects that are reachable from some roots.

    Variables, attributes and containers can be restored. Arrays may be too large to copy, so only
    their checksums are stored.
    """

    def __init__(self, roots: Iterable[Reference] = ()) -> None:
        self._states: dict[tuple[type, int], _State] = {}
        self._arrays: dict[int, tuple[str, Any, Hashable]] = {}
        self.add(roots)

    def add(self, roots: Iterable[Reference]) -> None:
        """Include `roots` as they are now. An object that is already included keeps its state."""
        for path, value in walk_references(roots):
            if isinstance(value, SCALAR_TYPES):
                continue
            if isinstance(value, ARRAY_TYPES) and id(value) not in self._arrays:
                self._arrays[id(value)] = path, value, compute_checksum(value)
            for state_type, label, target in _list_targets(path, value):
                if (state_type, id(target)) not in self._states:
                    self._states[state_type, id(target)] = state_type(label, target)

    def find_modified_array(self) -> str | None:
        """Return the path of an array whose contents have changed, if there is one."""
        for path, array, saved_checksum in self._arrays.values():
            if compute_checksum(array) != saved_checksum:
                return path
        return None

    def restore(self) -> str | None:
        """Undo all other changes, and return the path of the first."""
        changes = [state.restore() for state in self._states.values()]
        for _, array, _ in self._arrays.values():
            if isinstance(array, Tensor) and array.is_leaf:
                array.grad = None
        return next(filter(None, changes), None)


def _list_targets(path: str, value: Any) -> Iterator[tuple[type["_State"], str, Any]]:
    if isinstance(value, GENERATOR_TYPES):
        if not any(value is generator for generator in _GLOBAL_GENERATORS):
            yield _GeneratorState, path, value
    elif is_memoized(value):
        if is_user_code(value):
            yield _MemoizedState, path, value
    elif isinstance(value, dict | list | deque | set):
        yield _ContainerState, path, value
    elif isinstance(value, FunctionType) and is_user_code(value):
        yield _GlobalsState, "", value.__globals__
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            yield _CellState, name, cell
    if isinstance(value, ModuleType):
        if is_user_code(value):
            yield _GlobalsState, "", vars(value)
    elif can_hold_model_state(value) and not isinstance(value, GENERATOR_TYPES):
        yield _AttributeState, value.__name__ if isinstance(value, type) else path, value


class _State:
    """The saved contents of `target`."""

    def __init__(self, path: str, target: Any) -> None:
        self.path, self.target = path, target
        self.saved = self.read()

    def read(self) -> Any:
        raise NotImplementedError

    def restore(self) -> str | None:
        """Write the saved contents back, and return the path of what had changed."""
        raise NotImplementedError


class _ContainerState(_State):
    def read(self) -> list[Any]:
        is_dict = isinstance(self.target, dict)
        return list(chain.from_iterable(self.target.items()) if is_dict else self.target)

    def restore(self) -> str | None:
        current = self.read()
        if len(current) == len(self.saved) and all(map(is_, current, self.saved)):
            return None
        self.target.clear()
        if isinstance(self.target, dict):
            for key, value in zip(self.saved[::2], self.saved[1::2], strict=True):
                self.target[key] = value
        elif isinstance(self.target, set):
            self.target.update(self.saved)
        else:
            self.target.extend(self.saved)
        self.saved = self.read()  # A set may iterate in another order now.
        return self.path


class _CellState(_State):
    target: CellType

    def read(self) -> Any:
        with suppress(ValueError):
            return self.target.cell_contents
        return _UNBOUND

    def restore(self) -> str | None:
        if self.read() is self.saved:
            return None
        if self.saved is _UNBOUND:
            del self.target.cell_contents
        else:
            self.target.cell_contents = self.saved
        return self.path


class _GlobalsState(_State):
    def read(self) -> dict[str, Any]:
        return {
            name: item
            for name, item in self.target.items()
            if not is_interpreter_attribute(name, item)
        }

    def write(self, name: str, value: Any) -> None:
        if value is _UNBOUND:
            del self.target[name]
        else:
            self.target[name] = value

    def is_exempt(self, name: str, value: Any) -> bool:
        # An import binds submodules, and PyG binds generated methods. Neither holds data.
        is_stateless_function = isinstance(value, FunctionType) and not value.__closure__
        return is_stateless_function or isinstance(value, ModuleType)

    def is_incidental(self, name: str) -> bool:
        """Whether runs that train together may share a change of `name`."""
        return False

    def restore(self) -> str | None:
        current, change = self.read(), None
        for name in current | self.saved:
            value, saved = current.get(name, _UNBOUND), self.saved.get(name, _UNBOUND)
            if value is not saved and not self.is_exempt(name, value):
                self.write(name, saved)
                if not self.is_incidental(name):
                    change = change or f"{self.path}.{name}".lstrip(".")
        return change


class _AttributeState(_GlobalsState):
    def read(self) -> dict[str, Any]:
        return get_attributes(self.target)

    def write(self, name: str, value: Any) -> None:
        # Bypass the __setattr__ and __delattr__ of frozen dataclasses and torch modules.
        base: Any = type if isinstance(self.target, type) else object
        if base is object and hasattr(self.target, "__dict__") and name in vars(self.target):
            vars(self.target).pop(name)
            vars(self.target).update({} if value is _UNBOUND else {name: value})
        elif value is _UNBOUND:
            base.__delattr__(self.target, name)
        else:
            base.__setattr__(self.target, name, value)

    def is_exempt(self, name: str, value: Any) -> bool:
        # The cached properties of Graph and SparseMatrix depend on the graph alone.
        is_core = type(self.target).__module__.startswith("hdsbench.")
        return (is_core and self._is_cached_property(name)) or super().is_exempt(name, value)

    def is_incidental(self, name: str) -> bool:
        if isinstance(self.target, torch.nn.Module) and name == "training":
            return True
        return self._is_cached_property(name) and not is_user_code(type(self.target))

    def _is_cached_property(self, name: str) -> bool:
        return isinstance(getattr(type(self.target), name, None), cached_property)


class _MemoizedState(_State):
    def read(self) -> None:
        self.target.cache_clear()

    def restore(self) -> str | None:
        was_filled = self.target.cache_info().currsize > 0
        self.target.cache_clear()
        return f"the cache of {self.path}" if was_filled else None


class _GeneratorState(_State):
    """Reports a change without undoing it: rewinding would give all runs the same draws.

    A generator's state cannot leak a label.
    """

    def read(self) -> Hashable:
        return compute_checksum(self.target)

    def restore(self) -> str | None:
        previous, self.saved = self.saved, self.read()
        return None if previous == self.saved else self.path
