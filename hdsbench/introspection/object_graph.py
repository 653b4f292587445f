"""Traversal of the objects that a model's code or attributes refer to."""

import dis
import pickle
import random
import sys
import threading
import zlib
from argparse import Namespace
from collections import UserDict, UserList, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import pandas as pd
import torch
from scipy.sparse import sparray, spmatrix
from torch import Tensor

from hdsbench.introspection.source_digest import is_user_module
from hdsbench.torch_compat import get_stored_values

Reference = tuple[str, Any]
"""An expression such as `Net.cache['x']`, and its value."""

SCALAR_TYPES = (int, float, complex, str, bytes, np.generic, type(None))
# Their libraries rearrange their attributes on a read, so only their contents are compared.
_OPAQUE_ARRAY_TYPES = (pd.DataFrame, pd.Series, sparray, spmatrix)
ARRAY_TYPES = (Tensor, np.ndarray, bytearray, *_OPAQUE_ARRAY_TYPES)
GENERATOR_TYPES = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
# Other instances of the standard library, such as loggers and files, hold no model state.
_STANDARD_CONTAINERS = (
    *(SimpleNamespace, Namespace, UserDict, UserList),
    *(WeakKeyDictionary, WeakValueDictionary, threading.local),
)
_WRAPPER_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
}
_GRAPH_MODULES = (
    "hdsbench.graph.graph",
    "hdsbench.graph.transform",
    "hdsbench.graph.sparse",
    "hdsbench.graph.kernels",
)
# A prime, so that the columns of a feature matrix spread over all column sums.
_CHECKSUM_ROW_WORDS = 1021


def walk_references(
    roots: Iterable[Reference], should_enter: Callable[[Any], bool] = lambda value: True
) -> Iterator[Reference]:
    """Yield `roots` and all that they refer to, breadth first, without entering library code."""
    queue, visited = deque(roots), {}
    while queue:
        path, value = queue.popleft()
        if isinstance(value, SCALAR_TYPES):
            yield path, value
        elif id(value) not in visited:
            visited[id(value)] = value
            yield path, value
            if should_enter(value):
                queue += _list_references(path, value)


def _list_references(path: str, value: Any) -> Iterator[Reference]:
    if isinstance(value, _OPAQUE_ARRAY_TYPES):
        return
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        yield from ((f"{path}[{index}]", item) for index, item in enumerate(value.flat))
    elif isinstance(value, dict):
        yield from ((f"{path}[{_format_key(key)}]", item) for key, item in list(value.items()))
    elif isinstance(value, list | tuple | deque | set | frozenset):
        items = sorted(value, key=_format_key) if isinstance(value, set | frozenset) else value
        yield from ((f"{path}[{index}]", item) for index, item in enumerate(items))
    elif isinstance(value, FunctionType):
        yield from _list_function_references(value)
    elif isinstance(value, type) and is_user_code(value):
        path = value.__name__
        yield from ((base.__name__, base) for base in value.__bases__)
    elif is_memoized(value):
        yield path, value.__wrapped__
    for name in _WRAPPER_ATTRIBUTES.get(type(value), ()):
        yield path, getattr(value, name)
    if is_user_code(type(value)):
        yield type(value).__name__, type(value)
    prefix = "" if isinstance(value, ModuleType) else f"{path}."
    yield from ((prefix + name, item) for name, item in get_attributes(value).items())


def _format_key(key: object) -> str:
    return repr(key) if isinstance(key, SCALAR_TYPES) else f"<{type(key).__name__}>"


def _list_function_references(function: FunctionType) -> Iterator[Reference]:
    name = function.__name__
    if wrapped := getattr(function, "__wrapped__", None):
        yield name, wrapped
    if not is_user_code(function):
        return
    yield f"{name}.__defaults__", function.__defaults__
    yield f"{name}.__kwdefaults__", function.__kwdefaults__
    cells = function.__closure__ or ()
    for variable, cell in zip(function.__code__.co_freevars, cells, strict=True):
        with suppress(ValueError):  # The variable is unbound.
            yield variable, cell.cell_contents
    for variable, is_import in _list_global_names(function.__code__):
        namespace = sys.modules if is_import else function.__globals__
        if variable in namespace and (not is_import or is_user_module(variable)):
            yield variable, namespace[variable]


@cache
def _list_global_names(function_code: CodeType) -> list[tuple[str, bool]]:
    """Return each global that the code loads or imports, and whether it is an import."""
    return [
        (instruction.argval, instruction.opname == "IMPORT_NAME")
        for code in walk_code(function_code)
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME")
    ]


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code objects nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


def is_user_code(value: type | FunctionType | ModuleType) -> bool:
    """Whether a class, function or module is a plugin's or a script's, and not a library's."""
    if isinstance(value, FunctionType):  # functools.wraps overwrites __module__.
        return is_user_module(value.__globals__.get("__name__", ""))
    return is_user_module(value.__name__ if isinstance(value, ModuleType) else value.__module__)


def is_memoized(value: object) -> bool:
    """Whether `value` is a function under `functools.cache` or `lru_cache`."""
    return type(value).__name__ == "_lru_cache_wrapper"


def get_attributes(value: Any) -> dict[str, Any]:
    """Return the attributes of `value` that can hold a model's state."""
    if not can_hold_model_state(value):
        return {}
    attributes = dict(getattr(value, "__dict__", {}))
    if not isinstance(value, type | ModuleType | FunctionType | Tensor):
        for base in type(value).__mro__:
            if "__slots__" not in vars(base):
                continue
            for name, slot in vars(base).items():
                if isinstance(slot, MemberDescriptorType):
                    with suppress(AttributeError):  # The slot is empty.
                        attributes[name] = slot.__get__(value)
    return {
        name: item for name, item in attributes.items() if not is_interpreter_attribute(name, item)
    }


def can_hold_model_state(value: Any) -> bool:
    """Whether the attributes of `value` belong to a model, and not to Python or hdsbench."""
    if isinstance(value, type | ModuleType | FunctionType):
        return is_user_code(value)
    if isinstance(value, _OPAQUE_ARRAY_TYPES):
        return False
    module = str(type(value).__module__)
    package = module.partition(".")[0]
    if package == "hdsbench":
        return isinstance(value, torch.nn.Module) or module in _GRAPH_MODULES
    return package not in sys.stdlib_module_names or isinstance(value, _STANDARD_CONTAINERS)


def is_interpreter_attribute(name: object, value: object) -> bool:
    """Whether an attribute is one that Python maintains, such as `__warningregistry__`."""
    is_special = isinstance(name, str) and name.startswith("__") and name.endswith("__")
    return is_special and (not isinstance(value, FunctionType) or "annotate" in str(name))


def compute_checksum(value: Any) -> Hashable:
    """Summarise the contents of one of `ARRAY_TYPES`, or the state of one of `GENERATOR_TYPES`."""
    if isinstance(value, Tensor):
        return _compute_tensor_checksum(value)
    if isinstance(value, np.ndarray | bytearray):
        array = np.ascontiguousarray(value)
        contents = array.tobytes() if array.dtype.hasobject else array.reshape(-1).view(np.uint8)
        return array.shape, array.dtype.str, zlib.crc32(contents)
    if isinstance(value, pd.DataFrame | pd.Series):
        rows = pd.util.hash_pandas_object(value, categorize=False)
        return value.shape, compute_checksum(rows.to_numpy())
    if isinstance(value, sparray | spmatrix):
        matrix = value.reshape(value.shape[0], -1).tocsr(copy=True)
        matrix.sum_duplicates()
        return tuple(map(compute_checksum, (matrix.indptr, matrix.indices, matrix.data)))
    if isinstance(value, torch.Generator):
        return _compute_tensor_checksum(value.get_state())
    return None if isinstance(value, random.SystemRandom) else zlib.crc32(pickle.dumps(value))


def _compute_tensor_checksum(tensor: Tensor) -> Hashable:
    """Reduce the storage on its device to row and column sums, which copies nothing."""
    if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.is_meta:
        return None
    tensor = tensor.detach()
    if tensor.layout != torch.strided:
        tensor = get_stored_values(tensor)
    storage = tensor.untyped_storage()
    row_count, tail_bytes = divmod(storage.nbytes(), 8 * _CHECKSUM_ROW_WORDS)
    words = tensor.new_empty(0, dtype=torch.int64)
    words.set_(storage, 0, (row_count, _CHECKSUM_ROW_WORDS), (_CHECKSUM_ROW_WORDS, 1))
    tail = tensor.new_empty(0, dtype=torch.uint8)
    tail.set_(storage, storage.nbytes() - tail_bytes, (tail_bytes,), (1,))
    parts = [words.sum(0), words.sum(1), tail]
    checksum = zlib.crc32(b"".join(part.cpu().numpy().tobytes() for part in parts))
    return tuple(tensor.shape), tensor.stride(), str(tensor.dtype), checksum
