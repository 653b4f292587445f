"""Pickles the model classes of a script or notebook, which workers cannot import."""

import dis
import io
import linecache
import marshal
import pickle
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from hdsbench.errors import UsageError, format_exception_summary
from hdsbench.introspection.signatures import resolve_annotations


class SerializedModels(NamedTuple):
    """`imports` names the top-level modules that unpickling the models requires."""

    pickled: bytes
    imports: frozenset[str]


def serialize_models(models: Sequence[Any]) -> SerializedModels:
    stream = io.BytesIO()
    with ExitStack() as exit_stack:
        pickler = _Pickler(stream, exit_stack)
        try:
            pickler.dump(list(models))
            scopes = {name: scope.copy() for name, scope in pickler.scopes.items()}
            pickler.dump((scopes, pickler.source_lines.copy()))
        except (pickle.PicklingError, TypeError, RuntimeError) as error:
            raise UsageError(
                "A model refers to an object that cannot be sent to a worker. "
                f"{format_exception_summary(error)}"
            ) from error
    imports = frozenset(name.partition(".")[0] for name in pickler.imports)
    return SerializedModels(stream.getvalue(), imports)


def deserialize_models(serialized: SerializedModels) -> list[Any]:
    """Unpickle models. Only the fork server may call this: it replaces modules, even `__main__`."""
    unpickler = pickle.Unpickler(io.BytesIO(serialized.pickled))
    models, (scopes, source_lines) = unpickler.load(), unpickler.load()
    for name, scope in scopes.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(scope)
    linecache.cache.update(source_lines)
    return models


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles by value everything that a new interpreter cannot import, not only `__main__`.

    PyG generates a module for each MessagePassing class, and resolves the class's annotations in
    the module that defines it, so `scopes` holds the objects that annotations name, by module.
    `source_lines` holds the source of notebook cells, for tracebacks.
    """

    def __init__(self, stream: io.BytesIO, exit_stack: ExitStack) -> None:
        super().__init__(stream)
        self._exit_stack, self._can_import = exit_stack, cache(_can_import)
        self.scopes: dict[str, dict[str, Any]] = {}
        self.source_lines: dict[str, Any] = {}
        self.imports: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if (torch := sys.modules.get("torch")) and torch.is_tensor(value) and value.is_cuda:
            raise TypeError("it uses a global tensor on the GPU. Create it in the constructor")
        if isinstance(value, ModuleType):
            self.imports.add(value.__name__)
        if isinstance(value, CodeType):
            self.imports |= {
                instruction.argval
                for instruction in dis.get_instructions(value)
                if instruction.opname == "IMPORT_NAME"
            }
            if value.co_filename in linecache.cache:
                source_lines = linecache.getlines(name := value.co_filename)
                self.source_lines[name] = (0, None, source_lines, name)
            for constant in value.co_consts:
                if isinstance(constant, CodeType):
                    self.reducer_override(constant)
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle drops the file's name.
        is_code = isinstance(value, type | FunctionType)
        module = sys.modules.get(value.__module__) if is_code else None
        if module and self._can_import(module.__name__.partition(".")[0]):
            self.imports.add(module.__name__)
        elif module:
            self._register_by_value(module)
            self._collect_annotation_scope(value, module)
        return super().reducer_override(value)

    def _collect_annotation_scope(self, value: Any, module: ModuleType) -> None:
        annotations = self._exit_stack.enter_context(resolve_annotations(value)).values()
        source = " ".join(annotation for annotation in annotations if isinstance(annotation, str))
        names, scope = re.findall(r"\w+", source), vars(module)
        self.scopes[module.__name__] |= {name: scope[name] for name in names if name in scope}

    def _register_by_value(self, module: ModuleType) -> None:
        self.scopes.setdefault(module.__name__, {})
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._exit_stack.callback(cloudpickle.unregister_pickle_by_value, module)


def _can_import(name: str) -> bool:
    """Return whether a new interpreter with the current `sys.path` would find module `name`."""
    return name != "__main__" and any(finder.find_spec(name, None) for finder in sys.meta_path)
