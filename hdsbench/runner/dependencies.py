"""Converts a pair's imports and file reads to stored dependencies, and detects changes to them."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hdsbench.introspection.file_access import Accesses, digest_path
from hdsbench.results.record import Dependencies


@dataclass(frozen=True)
class DependencyResolver:
    """Converts between `Accesses` and `Dependencies` for one environment.

    Attributes:
        libraries: The installed version of each top-level module, and of "python".
        plugin_directories: The directories of the model's and the metrics' plugins, by placeholder.
            Paths are stored relative to them, so that a copied plugin is checked against the
            copied files.
    """

    libraries: Mapping[str, str]
    plugin_directories: Mapping[str, Path]

    def to_dependencies(self, accesses: Accesses) -> Dependencies:
        candidates = {"python", *accesses.modules} - sys.stdlib_module_names
        # Missing modules are recorded too: installing one may change what a plugin does.
        modules = sorted(
            name
            for name in candidates
            if name in self.libraries or not name.startswith(("_", "hdsbench"))
        )
        files = {self._to_stored_path(path): digest for path, digest in accesses.files.items()}
        return Dependencies(
            libraries={module: self.libraries.get(module) for module in modules},
            files=dict(sorted(files.items())),
        )

    def to_accesses(self, dependencies: Dependencies) -> Accesses:
        files = {self._to_path(path): digest for path, digest in dependencies.files.items()}
        return Accesses(frozenset(dependencies.libraries), files)

    def is_current(self, dependencies: Dependencies | None) -> bool:
        """Return whether every library and file is unchanged. False if `dependencies` is None."""
        if dependencies is None:
            return False
        versions = dependencies.libraries.items()
        if any(self.libraries.get(name) != version for name, version in versions):
            return False
        files = dependencies.files.items()
        return all(digest_path(Path(self._to_path(path))) == digest for path, digest in files)

    def _to_stored_path(self, path: str) -> str:
        def count_common_parts(placeholder: str) -> int:
            return len(Path(os.path.commonpath([path, self.plugin_directories[placeholder]])).parts)

        if not Path(path).is_absolute():
            return f"./{path}"
        placeholder = max(self.plugin_directories, key=count_common_parts, default=None)
        if placeholder is None or count_common_parts(placeholder) < 2:
            return path
        relative = Path(path).relative_to(self.plugin_directories[placeholder], walk_up=True)
        return f"{placeholder}/{relative}"

    def _to_path(self, stored_path: str) -> str:
        placeholder, _, relative = stored_path.partition("/")
        if placeholder in self.plugin_directories:
            return str(self.plugin_directories[placeholder] / relative)
        return stored_path.removeprefix("./")
