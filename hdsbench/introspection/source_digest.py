"""Digests of a model's or metric's source code, so that any edit invalidates its records."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

# These count as libraries even in a source checkout. ENGINE_VERSION covers hdsbench's engine.
LIBRARIES = {"hdsbench", "torch", *sys.stdlib_module_names}
SCIENTIFIC_LIBRARIES = {"torch_geometric", "numpy", "scipy", "sklearn"}


def compute_digest(parts: Iterable[bytes]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(hashlib.sha256(part).digest())
    return hasher.hexdigest()[:16]


def digest_package(module_name: str) -> str | None:
    """Digest every file of the module's top-level package. Return None if it has no files."""
    files = list_module_files(module_name.partition(".")[0], "*")
    return digest_code({path: path.read_bytes() for path in files}) if files else None


def digest_code(files: Mapping[Path, bytes]) -> str:
    """Digest `files` and their transitive imports, except installed libraries."""
    user_sources = [
        code for path, code in files.items() if path.suffix == ".py" and not is_installed(path)
    ]
    modules = collect_user_modules(
        name for code in user_sources for name in find_imported_names(code)
    )
    imported = {path: path.read_bytes() for paths in modules.values() for path in paths}
    return compute_digest(sorted({**imported, **files}.values()))


def collect_user_modules(names: Iterable[str]) -> dict[str, list[Path]]:
    """Return the files of `names` and of their transitive imports, except installed libraries."""
    files_by_module: dict[str, list[Path]] = {}
    pending = list(names)
    while pending:
        if (name := pending.pop()) not in files_by_module and name not in LIBRARIES:
            files_by_module[name] = list_module_files(name, "*.py", include_installed=False)
            for path in files_by_module[name]:
                if path.suffix == ".py":
                    pending += find_imported_names(path.read_bytes())
    return files_by_module


def find_module_paths(name: str) -> list[Path]:
    """Return the file or the directories that `import name` would read."""
    with suppress(ValueError, ImportError):
        if spec := find_spec(name):
            file = [spec.origin] if spec.has_location and spec.origin else []
            return [Path(path).resolve() for path in spec.submodule_search_locations or file]
    return []


def list_module_files(name: str, pattern: str, include_installed: bool = True) -> list[Path]:
    roots = [
        root for root in find_module_paths(name) if include_installed or not is_installed(root)
    ]
    paths = (path for root in roots for path in (root, *root.rglob(pattern)))
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


@lru_cache(maxsize=2048)  # Every run digests the same files, and parsing them is most of that.
def find_imported_names(code: bytes) -> frozenset[str]:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):  # A broken file imports nothing, but its bytes still count.
        return frozenset()
    names: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return frozenset(name.partition(".")[0] for name in names)


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@cache
def get_plugin_packages() -> frozenset[str]:
    """Return the top-level packages of the installed plugins."""
    return frozenset(entry.module.partition(".")[0] for entry in entry_points(group="hdsbench"))


def is_user_module(name: str, path: Path | None = None) -> bool:
    """Whether a module is a plugin's or a script's. `path` is its file, if it is not imported."""
    package = str(name).partition(".")[0]
    if package in LIBRARIES or package in SCIENTIFIC_LIBRARIES:
        return False
    if package in get_plugin_packages() or package == "__main__":
        return True
    # Not getattr: it would trigger a lazy module's import.
    namespace = getattr(sys.modules.get(name) or sys.modules.get(package), "__dict__", {})
    location = path or namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None)
    if location:
        return not is_installed(Path(location))
    return not namespace or namespace.get("__spec__") is None
