"""Transfers a user's plugin files and modules to nodes that share no disk with the driver."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hdsbench.errors import UsageError
from hdsbench.formatting import MB, format_bytes
from hdsbench.introspection.source_digest import (
    collect_user_modules,
    find_imported_names,
    find_module_paths,
    get_plugin_packages,
    list_module_files,
)
from hdsbench.messages import CodeBundle

MAX_BYTES = 200 * MB


def attach_user_modules(code: CodeBundle) -> CodeBundle:
    """Return `code` with the files of the user modules that it imports.

    Call this after loading the plugins, which adds their directories to `sys.path`.
    """
    imports = [name for file in code.plugin_files for name in find_imported_names(file.code)]
    modules = collect_user_modules([*imports, *code.user_models.imports])
    # A plugin package is discovered through its entry point, so each node must install it.
    paths_by_module = {
        name: _index_by_relative_path(name, modules[name])
        for name in modules.keys() - get_plugin_packages()
    }
    total_bytes = sum(
        path.stat().st_size for paths in paths_by_module.values() for path in paths.values()
    )
    if total_bytes > MAX_BYTES:
        raise UsageError(
            f"Your models import {format_bytes(total_bytes)} of modules that are not installed, "
            f"but at most {format_bytes(MAX_BYTES)} can be sent to a cluster. "
            "Install them on every node."
        )
    files_by_module = {name: _read_files(paths) for name, paths in paths_by_module.items() if paths}
    return code._replace(user_module_files=files_by_module)


def _index_by_relative_path(module: str, files: Sequence[Path]) -> dict[str, Path]:
    def get_relative_path(path: Path) -> str:
        root = next(root for root in find_module_paths(module) if path.is_relative_to(root))
        if path == root:  # The module is a single file.
            return module + "".join(path.suffixes)
        return f"{module}/{path.relative_to(root)}"

    return {get_relative_path(path): path for path in files}


def _read_files(paths: Mapping[str, Path]) -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in paths.items()}


def install_user_modules(code: CodeBundle, directory: Path) -> CodeBundle:
    """Write the files of `code` under `directory`, and put its modules first on `sys.path`."""
    module_files: dict[str, bytes] = {}
    for module, received_files in (code.user_module_files or {}).items():
        # Prefer an identical local copy, as on a shared disk, since it has its data files too.
        local_paths = list_module_files(module, "*.py", include_installed=False)
        if _read_files(_index_by_relative_path(module, local_paths)) != received_files:
            module_files |= received_files
    contents = {directory / "modules" / name: content for name, content in module_files.items()}
    plugins = []
    for index, plugin in enumerate(code.plugin_files):
        is_also_imported = module_files.get(plugin.path.name) == plugin.code
        path = directory / ("modules" if is_also_imported else str(index)) / plugin.path.name
        contents[path] = plugin.code
        plugins.append(replace(plugin, path=path.resolve()))
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    sys.path.insert(0, str(directory / "modules"))
    return code._replace(plugin_files=plugins)
