"""Discovers and loads plugins, and collects what they register."""

import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from hdsbench.errors import UsageError, create_unknown_name_error, format_exception_summary
from hdsbench.formatting import normalize_name
from hdsbench.introspection.file_access import Accesses, AccessRecorder
from hdsbench.introspection.source_digest import (
    compute_digest,
    digest_package,
    find_module_paths,
    is_user_module,
)
from hdsbench.introspection.tracebacks import format_thread_location, format_user_location
from hdsbench.registry import hooks
from hdsbench.registry.catalog import Catalog, DatasetCatalog, DigestFunction, ModelCatalog
from hdsbench.registry.plugin_files import MODULE_PREFIX, PluginFile
from hdsbench.registry.pyg_models import (
    PYG_MODEL_NAMES,
    compute_pyg_digest,
    find_pyg_model,
    is_pyg_name,
)
from hdsbench.registry.specs import Metric, Model, Spec, Study
from hdsbench.registry.user_objects import to_model
from hdsbench.tasks import LEVELS

SLOW_IMPORT_SECONDS = 15


@dataclass(eq=False)
class Plugin:
    """A loaded plugin.

    Attributes:
        names: The names that select it: its module or file, entry point and distribution.
        path: The path of a `--plugin` file.
        accesses: The modules and files that its import accessed.
    """

    names: Sequence[str]
    path: Path | None = None
    is_built_in: bool = False
    accesses: Accesses = field(default_factory=Accesses)
    items: list[Spec] = field(default_factory=list)
    load_errors: list[str] = field(default_factory=list)


class Registry:
    """The items that installed plugins and `plugin_files` register, plus `user_models`.

    A plugin that fails to load is described in `load_errors`, and does not affect the others. An
    item with the name of a built-in replaces it, which is reported in `replacements`.
    `on_slow_import` receives a message if an import takes over `SLOW_IMPORT_SECONDS`.
    `user_modules` holds the modules of `plugin_files` and the user modules that they imported.
    """

    def __init__(
        self,
        plugin_files: Sequence[PluginFile] = (),
        user_models: Sequence[Any] = (),
        on_slow_import: Callable[[str], object] = lambda message: print(message, file=sys.stderr),
    ) -> None:
        self._on_slow_import = on_slow_import
        self.models = ModelCatalog()
        self.datasets = DatasetCatalog()
        self.metrics = Catalog(Metric)
        self.studies = Catalog(Study)
        self.plugins: list[Plugin] = []
        self.replacements: list[str] = []
        self._digest_package = cache(digest_package)
        # Built-ins come first, so that a plugin can replace one of them.
        for entry in sorted(
            entry_points(group="hdsbench"),
            key=lambda entry: (getattr(entry.dist, "name", "") != "hdsbench", entry.name),
        ):
            names = [entry.value, entry.name, getattr(entry.dist, "name", "")]
            plugin = Plugin(names, is_built_in=names[2] == "hdsbench")
            self._add_plugin(plugin, entry.load, partial(self._digest_package, entry.module))
        preloaded_modules = set(sys.modules)
        for file in plugin_files:
            self._add_plugin(
                Plugin([str(file.path)], file.path), file.load, cache(file.compute_digest)
            )
        new_modules = (name for name in list(sys.modules) if name not in preloaded_modules)
        self.user_modules = [sys.modules[name] for name in new_modules if is_user_module(name)]
        self._user_model_names: dict[int, str] = {}
        for model in user_models:
            if id(model) not in self._user_model_names:
                self._user_model_names[id(model)] = self._add_user_model(model)

    @property
    def load_errors(self) -> list[str]:
        return [message for plugin in self.plugins for message in plugin.load_errors]

    def add_module(self, module: ModuleType) -> Plugin:
        """Register a module that is imported but not installed as a plugin."""
        self._add_plugin(Plugin([module.__name__]), lambda: module, lambda: None)
        return self.plugins[-1]

    def select_models(self, models: Sequence[Any]) -> list[Model]:
        """Resolve names, and objects that were passed in `user_models`."""
        return self.models.select(self._to_names(models))

    def find_named_models(self, models: Sequence[Any]) -> set[str]:
        """Return the names of the models that `models` selects directly, not through a group."""
        return {model.name for model in self.models.find_named_items(self._to_names(models))}

    def _to_names(self, models: Sequence[Any]) -> list[Any]:
        return [self._user_model_names.get(id(model), model) for model in models]

    def get_source_digest(self, item: Model | Metric, level: str = "node") -> str | None:
        """Return a digest of `item`'s plugin and of the package that defines its code, if known."""
        if isinstance(item, Model):
            if is_pyg_name(item.name):
                return compute_pyg_digest()
            plugin_digest, code = self.models.get_plugin_digest(item), item.for_level(level).build
        else:
            plugin_digest, code = self.metrics.get_plugin_digest(item), item.compute
        if not plugin_digest:
            return None
        module = getattr(code, "func", code).__module__
        is_plugin_file = module.startswith(MODULE_PREFIX)
        package_digest = plugin_digest if is_plugin_file else self._digest_package(module)
        return (
            compute_digest([plugin_digest.encode(), package_digest.encode()])
            if package_digest
            else None
        )

    def list_source_digests(self) -> set[tuple[str, str | None]]:
        """Return the name and each source digest of all models and metrics."""
        return {
            *((name, compute_pyg_digest()) for name in PYG_MODEL_NAMES),
            *((metric.name, self.get_source_digest(metric)) for metric in self.metrics.items),
            *(
                (model.name, self.get_source_digest(model, level))
                for model in self.models.items
                for level in LEVELS
            ),
        }

    def get_import_accesses(self, model: Model) -> Accesses:
        """Return what was read on import and may affect `model` or a metric.

        A module runs only for the first plugin that imports it, so other plugins' reads count too.
        """
        owners = self._find_owners(model)
        is_installed = not any(plugin.path for plugin in owners)
        end = max(map(self.plugins.index, owners), default=-1) + 1 if is_installed else None
        return reduce(
            Accesses.merge, (plugin.accesses for plugin in self.plugins[:end]), Accesses()
        )

    def get_plugin_directories(self, model: Model) -> dict[str, Path]:
        """Return the directories of `model`'s plugin and of metric plugin files, by placeholder."""
        directories = {}
        for plugin in self._find_owners(model):
            if plugin.path:
                directories[f"{{{plugin.path.name}}}"] = plugin.path.parent
            elif model in plugin.items:
                package = re.split(r"[.:]", plugin.names[0])[0]
                directories |= {
                    f"{{{package}}}": path.parent for path in find_module_paths(package)
                }
        return directories

    def _find_owners(self, model: Model) -> list[Plugin]:
        return [
            plugin
            for plugin in self.plugins
            if any(item is model or isinstance(item, Metric) for item in plugin.items)
        ]

    def _remove_built_in(self, catalog: Catalog[Any], item: object, origin: str) -> None:
        """Remove the built-in with `item`'s name, so that adding a built-in breaks no plugin."""
        if not isinstance(item, catalog.spec_type) or not (match := self._find_built_in(item)):
            return
        plugin, built_in = match
        catalog.remove(built_in.name)
        plugin.items.remove(built_in)
        self.replacements.append(f"{origin} replaces the built-in {catalog.noun} {built_in.name}.")

    def _find_built_in(self, item: Spec) -> tuple[Plugin, Spec] | None:
        name = normalize_name(item.name)
        matches = (
            (plugin, built_in)
            for plugin in self.plugins
            if plugin.is_built_in
            for built_in in plugin.items
            if type(built_in) is type(item) and normalize_name(built_in.name) == name
        )
        return next(matches, None)

    def _add_user_model(self, user_model: Any) -> str:
        if pyg_model := find_pyg_model(user_model):
            return pyg_model.name
        model = to_model(user_model, self.models, self._user_model_names.values())
        if model not in self.models.items:
            try:
                self._remove_built_in(self.models, model, "Your script")
                # Its source is unknown, so its results are never reused.
                self.models.add(model, lambda: None)
            except ValueError as error:
                raise UsageError(f"Rename your model: {error}.") from None
        return model.name

    def _add_plugin(
        self, plugin: Plugin, load: Callable[[], object], digest_function: DigestFunction
    ) -> None:
        self.plugins.append(plugin)
        with _report_if_slow(plugin.names[0], self._on_slow_import), AccessRecorder() as recorder:
            self._load_plugin(plugin, load, digest_function)
        plugin.accesses = recorder.accesses

    def _load_plugin(
        self, plugin: Plugin, load: Callable[[], object], digest_function: DigestFunction
    ) -> None:
        name, load_errors = plugin.names[0], plugin.load_errors
        catalogs: dict[str, Catalog[Any]] = {
            "register_models": self.models,
            "register_datasets": self.datasets,
            "register_metrics": self.metrics,
            "register_studies": self.studies,
        }
        # One manager per plugin: a shared manager would stop at the first broken plugin.
        manager = pluggy.PluginManager("hdsbench")
        manager.add_hookspecs(hooks)
        try:
            with redirect_stdout(sys.stderr):  # Standard output is for tables and JSON.
                manager.register(module := load())
            if unknown_hooks := vars(manager.hook).keys() - catalogs.keys():
                raise create_unknown_name_error("hook", min(unknown_hooks), catalogs)
            registered = [
                (catalog, item)
                for hook, catalog in catalogs.items()
                for items in getattr(manager.hook, hook)()
                for item in ([items] if isinstance(items, Spec) else items)
            ]
        except (Exception, SystemExit) as error:
            message = f"Plugin {name} was not loaded. {format_exception_summary(error)}"
            if location := format_user_location(error):
                message += f" (raised{location})"
            load_errors.append(message)
            return
        for hook in catalogs:
            if hasattr(module, hook) and not getattr(manager.hook, hook).get_hookimpls():
                load_errors.append(
                    f"Plugin {name}: {hook} lacks @hdsbench.hookimpl, so it is unused."
                )
        if not registered and not load_errors:
            load_errors.append(
                f"Plugin {name} registers nothing. It needs a function such as register_models, "
                "marked @hdsbench.hookimpl, that returns a list."
            )
        for catalog, item in registered:
            try:
                if not plugin.is_built_in:
                    self._remove_built_in(catalog, item, f"Plugin {name}")
                catalog.add(item, digest_function)
            except (TypeError, ValueError) as error:
                load_errors.append(f"Plugin {name}: {error}, so that entry was left out.")
            else:
                plugin.items.append(item)


@contextmanager
def _report_if_slow(name: str, on_slow_import: Callable[[str], object]) -> Iterator[None]:
    thread_id = threading.get_ident()

    def report_location() -> None:
        location = format_thread_location(thread_id)
        on_slow_import(
            f"Plugin {name} is still being imported after {SLOW_IMPORT_SECONDS:g} s{location}. "
            "Ctrl-C stops the command."
        )

    timer = threading.Timer(SLOW_IMPORT_SECONDS, report_location)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()  # The fork server must have no other thread when it forks.
