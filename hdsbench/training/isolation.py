"""Isolates the runs of a job, since one run's training labels are another run's test labels."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from hdsbench.errors import ModelContractError
from hdsbench.graph.graph import Graph
from hdsbench.graph.precompute import Key
from hdsbench.introspection.object_graph import Reference
from hdsbench.introspection.source_digest import is_user_module
from hdsbench.training.snapshot import Snapshot


class RunIsolation:
    """Tracks what runs share: the graph, precomputed results and, on request, a plugin's objects.

    A write to a shared array is an error. Any other change is undone before the next run.
    `has_changed_code_state` is true once the state of a class or module has been restored.
    """

    def __init__(self, graph: Graph) -> None:
        self._precomputations = graph.precomputations
        self._precomputations.resolver = lambda key, compute: self.track_result(key, compute())
        self._graph_state = Snapshot([("graph", graph), ("graph.sizes", graph.sizes)])
        self._code_state = Snapshot()
        self._result_states: dict[Key, Snapshot] = {}
        self.has_changed_code_state = False

    def track_result(self, key: Key, result: Any) -> Any:
        """Track a precomputed result, which the model has not yet seen, and return it."""
        name = getattr(key[0], "__name__", "a precomputed function")
        self._result_states[key] = Snapshot([(f"the result of {name}()", result)])
        return result

    @contextmanager
    def track_code(self, roots: Iterable[Reference]) -> Iterator[None]:
        """Track the objects that `roots` refer to, and those of modules imported in this block."""
        self._code_state.add(roots)
        observer = _ImportObserver(lambda module: self._code_state.add([(module.__name__, module)]))
        sys.meta_path.insert(sys.meta_path.index(PathFinder), observer)
        try:
            yield
        finally:
            sys.meta_path.remove(observer)
            self._code_state.restore()  # A GPU worker is reused for later jobs.

    def check_arrays(self, *extra_snapshots: Snapshot) -> None:
        """Raise ModelContractError if a shared array, or one in `extra_snapshots`, has changed."""
        snapshots = (
            self._graph_state,
            *self._result_states.values(),
            self._code_state,
            *extra_snapshots,
        )
        for snapshot in snapshots:
            if path := snapshot.find_modified_array():
                raise ModelContractError(
                    f"The model changes {path} in place. All runs share it, so it could carry one "
                    "run's labels into another. Write to a copy: clone() or copy()."
                )

    def restore(self) -> str | None:
        """Undo the changes to shared Python objects, and return the path of the first."""
        changes = [state.restore() for state in (self._graph_state, *self._result_states.values())]
        if code_change := self._code_state.restore():
            self.has_changed_code_state = True
        if code_change or changes[0]:
            # A precomputed function may have read the changed state.
            self.check_arrays()
            self.clear_results()
        return next(filter(None, [code_change, *changes]), None)

    def clear_results(self) -> None:
        """Drop all precomputed results."""
        self._precomputations.results.clear()
        self._result_states.clear()

    def release_results(self, retained_keys: Collection[Key]) -> None:
        """Stop tracking all results except `retained_keys`, so that they can be freed."""
        self._result_states = {
            key: state for key, state in self._result_states.items() if key in retained_keys
        }


class _ImportObserver:
    """A finder that reports each user module once it is executed, before a run can change it."""

    def __init__(self, on_import: Callable[[ModuleType], None]) -> None:
        self._on_import = on_import

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec, on_import = PathFinder.find_spec(name, path, target), self._on_import
        if not spec or type(spec.loader) is not SourceFileLoader:
            return spec

        class ObservedLoader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                super().exec_module(module)
                on_import(module)

        if is_user_module(name, Path(spec.loader.path)):
            spec.loader = ObservedLoader(name, spec.loader.path)
        return spec
