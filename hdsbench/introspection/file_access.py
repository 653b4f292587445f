"""Records the files and libraries that plugins' code reads, through Python's audit events."""

import hashlib
import os
import stat
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, Self

from hdsbench.introspection.source_digest import (
    compute_digest,
    find_module_paths,
    get_plugin_packages,
    is_installed,
    is_user_module,
)
from hdsbench.introspection.tracebacks import get_module_name

FileDigests = Mapping[str, str | None]
"""By path as it was opened, the digest of a file or a directory listing, or None if absent."""

# The digest of a file that was read with two different contents. No file ever has it.
CHANGED = "changed"
_LISTING_EVENTS = ("os.listdir", "os.scandir")
_EVENTS = frozenset({"open", "import", "sqlite3.connect", "ctypes.dlopen", *_LISTING_EVENTS})
_active_recorders: list["AccessRecorder"] = []


@dataclass(frozen=True)
class Accesses:
    """The top-level modules that were imported or searched for, and the files that were read."""

    modules: frozenset[str] = frozenset()
    files: FileDigests = field(default_factory=dict)

    def merge(self, other: "Accesses") -> "Accesses":
        conflicts = {
            path: CHANGED
            for path, file_digest in other.files.items()
            if self.files.get(path, file_digest) != file_digest
        }
        return Accesses(self.modules | other.modules, {**self.files, **other.files, **conflicts})


class AccessRecorder:
    """A context manager that adds to `accesses`, and then calls `on_access`.

    It ignores the files of libraries and plugin packages, which versions and source digests
    already cover, and files that were first opened for writing.
    """

    def __init__(self, on_access: Callable[[], object] = lambda: None) -> None:
        self.accesses, self._on_access = Accesses(), on_access
        self._written_paths: set[str] = set()

    def __enter__(self) -> Self:
        _install_hook()
        _active_recorders.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _active_recorders.remove(self)

    def record_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        target = arguments[0]
        if event == "import":
            if "." not in target and _is_requested_by_plugin(event):
                self._add_accesses(Accesses(frozenset([target])))
            target = arguments[1]  # Only an extension module has a file name here.
        elif event in _LISTING_EVENTS and target is None:
            target = "."
        if not isinstance(target, str | bytes | os.PathLike):
            return
        path = os.fsdecode(target)
        if path.endswith(".pyc"):
            with suppress(ValueError):
                path = source_from_cache(path)
        if not _is_requested_by_plugin(event):
            return
        if _is_ignored(absolute_path := Path(path).absolute()):
            return
        flags = arguments[2] if event == "open" else os.O_RDONLY
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._written_paths.add(str(absolute_path))
        elif str(absolute_path) not in self._written_paths and (
            event in _LISTING_EVENTS or not absolute_path.is_dir()
        ):
            self._add_accesses(Accesses(files={path: digest_path(absolute_path)}))

    def _add_accesses(self, accesses: Accesses) -> None:
        if (merged := self.accesses.merge(accesses)) != self.accesses:
            self.accesses = merged
            self._on_access()


@cache
def _install_hook() -> None:
    """An audit hook cannot be removed, so one hook serves all recorders."""
    get_ignored_directories()

    def handle_event(event: str, arguments: tuple[Any, ...]) -> None:
        if _active_recorders and event in _EVENTS:
            _active_recorders[-1].record_event(event, arguments)

    sys.addaudithook(handle_event)


@cache
def get_ignored_directories() -> list[Path]:
    """Return the directories whose files are never recorded. The caller may add to the list."""
    packages = [
        path for name in ("hdsbench", *get_plugin_packages()) for path in find_module_paths(name)
    ]
    return [
        *packages,
        Path(sysconfig.get_path("stdlib")).resolve(),
        *map(Path, ("/proc", "/sys", "/dev")),
    ]


def _is_ignored(path: Path) -> bool:
    if is_installed(path) or "__pycache__" in path.parts:
        return True
    return any(map(Path(os.path.realpath(path)).is_relative_to, get_ignored_directories()))


def _is_requested_by_plugin(event: str) -> bool:
    """Whether the innermost caller outside the libraries is a plugin, and no library's import."""
    # Skips this function, `record_event` and the hook.
    for frame, _ in traceback.walk_stack(sys._getframe(3)):
        name = get_module_name(frame)
        package = name.partition(".")[0]
        if is_user_module(name):
            return True
        is_library_import = frame.f_code.co_name == "<module>"
        is_module_search = name.startswith("importlib.metadata") or (
            event in _LISTING_EVENTS and "importlib" in package
        )
        # hdsbench's loader only observes the import that its caller requested.
        is_core = package == "hdsbench" and frame.f_code.co_name != "exec_module"
        if is_core or is_library_import or is_module_search:
            return False
    return True  # A thread that a plugin started with a library's function.


def digest_path(path: Path) -> str | None:
    """Digest a file's contents or a directory's names. Return None for anything else."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return _digest_names(entry.name for entry in path.iterdir())
        if stat.S_ISREG(status.st_mode):
            return _digest_file(path.absolute(), status.st_ino, status.st_size, status.st_ctime_ns)
    except (OSError, ValueError):
        pass
    return None


def _digest_names(names: Iterable[str]) -> str:
    return compute_digest(os.fsencode(name) for name in sorted(names) if name != "__pycache__")


@lru_cache(maxsize=4096)
def _digest_file(path: Path, *file_signature: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
