"""Plugins that are loaded from a Python file with `--plugin`."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Self

from hdsbench.errors import UsageError
from hdsbench.introspection.source_digest import (
    LIBRARIES,
    compute_digest,
    digest_code,
    find_imported_names,
    find_module_paths,
)

MODULE_PREFIX = "_hdsbench_file_"
_loading_path: ContextVar[Path | None] = ContextVar("loading", default=None)


@dataclass(frozen=True)
class PluginFile:
    """A `--plugin` file. It is read once, so that an edit during a run does not affect workers."""

    path: Path
    code: bytes

    @classmethod
    def read_all(cls, plugin_paths: Iterable[str | Path]) -> list[Self]:
        if script := _loading_path.get():
            # A script that passes itself as a plugin would otherwise recurse infinitely.
            raise UsageError(f"In {script.name}, call run only if __name__ == '__main__'.")
        paths = dict.fromkeys(Path(path).expanduser().resolve() for path in plugin_paths)
        for path in paths:
            if not path.is_file() or path.suffix != ".py":
                raise UsageError(f"--plugin {path}: no such Python file.")
        return [cls(path, path.read_bytes()) for path in paths]

    def load(self) -> ModuleType:
        # The name derives from the path, and the directory is last on sys.path, so that the
        # user's files do not shadow other modules.
        name = MODULE_PREFIX + compute_digest([bytes(self.path)])
        spec = spec_from_file_location(name, self.path)
        assert spec is not None
        module = sys.modules[name] = module_from_spec(spec)
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))
        importlib.invalidate_caches()
        self._check_sibling_modules()
        token = _loading_path.set(self.path)
        try:
            exec(compile(self.code, self.path, "exec", dont_inherit=True), vars(module))
        finally:
            _loading_path.reset(token)
        return module

    def compute_digest(self) -> str:
        return digest_code({self.path: self.code})

    def _check_sibling_modules(self) -> None:
        """Raise ImportError if another module shadows one that is imported from beside the file.

        Two plugins that each import a sibling model.py would otherwise both get the first one.
        """
        directory, pending_sources = self.path.parent, [self.code]
        visited_names = {self.path.stem, *LIBRARIES}
        while pending_sources:
            for name in set(find_imported_names(pending_sources.pop())) - visited_names:
                visited_names.add(name)
                package_files = [*(directory / name).glob("*.py")]
                if not (files := [*directory.glob(f"{name}.py")] or package_files):
                    continue
                sibling = (directory / name if files == package_files else files[0]).resolve()
                if (module_paths := find_module_paths(name)) and module_paths[0] != sibling:
                    raise ImportError(
                        f"the {sibling.name} beside it is shadowed by {module_paths[0]}. Rename "
                        "one, or run the plugins one after the other with the same --out."
                    )
                pending_sources += [file.read_bytes() for file in files]


@contextmanager
def isolate_imports() -> Iterator[None]:
    """On exit, restore `sys.path` and unload the modules from the directories that were added."""
    original_path, original_modules = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        added_directories = {Path(entry) for entry in sys.path if entry not in original_path}
        new_modules = sys.modules.keys() - original_modules
        plugin_packages = {
            name
            for name in new_modules
            if "." not in name
            and any(path.parent in added_directories for path in find_module_paths(name))
        }
        for name in new_modules:
            if name.partition(".")[0] in plugin_packages:
                del sys.modules[name]
        sys.path[:] = original_path
