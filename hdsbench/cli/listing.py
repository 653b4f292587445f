"""`hdsbench list` and `hdsbench describe`."""

from __future__ import annotations

import json
import shutil
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hdsbench.cli.exit_codes import exit_on_error, print_warning
from hdsbench.cli.options import create_option

if TYPE_CHECKING:
    from hdsbench.registry.catalog import Catalog
    from hdsbench.registry.registry import Registry
    from hdsbench.registry.specs import Model, Spec

MAX_LISTED_COLUMNS = 30


def list_all(plugins: list[Path] | None = create_option("plugins")) -> None:
    """List the models with their settings, the datasets, metrics and studies."""
    from hdsbench.formatting import format_settings
    from hdsbench.registry.pyg_models import PYG_MODEL_NAMES, PYG_PREFIX

    with exit_on_error():
        registry = _load_registry(plugins)
    catalogs: dict[str, Catalog[Any]] = {
        "Models": registry.models,
        "Datasets": registry.datasets,
        "Metrics": registry.metrics,
        "Studies": registry.studies,
    }
    for title, catalog in catalogs.items():
        rows = [(item.name, _format_description(item)) for item in catalog.items]
        if catalog is registry.datasets:
            families = registry.datasets.families.values()
            rows += [(family.pattern, family.description) for family in families]
        if catalog is registry.models:
            class_names = ", ".join(name.removeprefix(PYG_PREFIX) for name in PYG_MODEL_NAMES)
            rows.append((f"{PYG_PREFIX}CLASS", f"PyG's own models, unchanged: {class_names}"))
        _print_section(title, rows)
        if catalog is registry.models:
            defaults = format_settings(_get_training_defaults())
            _print_section(
                "Settings of all models trained by gradient descent", [("defaults", defaults)]
            )
        groups = [
            (name, ", ".join(item.name for item in items))
            for name, items in catalog.groups.items()
            if name != "all"
        ]
        if groups:
            _print_section(f"Groups of {title.lower()}", groups)


def describe(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="A name from `hdsbench list`, or a path.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    label_column: str | None = create_option("label_column"),
    plugins: list[Path] | None = create_option("plugins"),
    data_dir: Path | None = create_option("data_dir"),
) -> None:
    """Show a dataset's sizes, classes, structure and splits."""
    from hdsbench.config import resolve_data_directory
    from hdsbench.data.connectivity import compute_connectivity
    from hdsbench.data.statistics import compute_statistics, get_split_sizes
    from hdsbench.data.user.column_names import format_truncated_list
    from hdsbench.registry.dataset_loading import check_label_column, get_main_metric, load_dataset

    with exit_on_error():
        spec = _load_registry(plugins).datasets.get(dataset)
        check_label_column(label_column, [spec])
        loaded = load_dataset(spec, resolve_data_directory(data_dir), label_column)
    data = loaded.data
    properties = {
        "name": spec.name,
        "description": spec.description,
        "credit": spec.credit,
        "metric": get_main_metric(spec, data),
        **compute_statistics(data),
        "split_sizes": get_split_sizes(data),
        "class_names": data.class_names,
        **compute_connectivity(data),
        "notes": "; ".join(data.notes),
        "fingerprint": data.fingerprint,
        "altered": bool(loaded.altered),
        "columns": data.column_roles or {},
    }
    if as_json:
        typer.echo(json.dumps(properties, indent=2))
        return
    class_names = properties.pop("class_names")
    del properties["columns"]
    if not data.is_multilabel and class_names != list(map(str, range(len(class_names)))):
        properties["class_sizes"] = dict(zip(class_names, properties["class_sizes"], strict=True))
    if data.splits:
        del properties["split_rule"]
    del properties["name"]
    rows = [(name.replace("_", " "), _format_value(value)) for name, value in properties.items()]
    _print_section(spec.name, [(name, text) for name, text in rows if text])
    for table, roles in (data.column_roles or {}).items():
        columns_by_role: dict[str, list[str]] = {}
        for column, role in roles.items():
            columns_by_role.setdefault(role, []).append(column)
        rows = [
            (role, format_truncated_list(columns, MAX_LISTED_COLUMNS))
            for role, columns in columns_by_role.items()
        ]
        _print_section(f"Columns of {table}", rows)


def _load_registry(plugins: Iterable[Path] | None) -> Registry:
    from hdsbench.registry.plugin_files import PluginFile
    from hdsbench.registry.registry import Registry

    registry = Registry(PluginFile.read_all(plugins or ()))
    for message in (*registry.load_errors, *registry.replacements):
        print_warning(message)
    return registry


def _print_section(title: str, rows: list[tuple[str, str]]) -> None:
    indent = 4 + max((len(name) for name, _ in rows), default=0)
    width = max(shutil.get_terminal_size().columns - indent, 30)
    typer.secho(title, bold=True)
    for name, text in rows:
        lines = [
            line
            for paragraph in text.splitlines()
            for line in textwrap.wrap(paragraph, width, break_on_hyphens=False)
        ]
        typer.echo(f"  {name:<{indent - 2}}" + f"\n{' ' * indent}".join(lines))
    typer.echo()


def _get_training_defaults() -> dict[str, Any]:
    from hdsbench.registry.settings import OPTIONAL_TRAINING_SETTINGS

    return {name: setting.default for name, setting in OPTIONAL_TRAINING_SETTINGS.items()}


def _format_defaults(model: Model) -> str:
    """Omit the training settings that have their shared default."""
    from hdsbench.formatting import format_settings

    shared_defaults, listed_names, lines = _get_training_defaults(), set[str](), []
    for level in model.tasks:
        own_names = model.for_level(level).constructor_defaults
        settings = {
            name: value
            for name, value in model.resolve(level=level).items()
            if name not in listed_names
            and (name in own_names or (name, value) not in shared_defaults.items())
        }
        listed_names |= settings.keys()
        if settings:
            prefix = "" if level == model.tasks[0] else f"On {level}s: "
            lines.append(prefix + format_settings(settings))
    return "\n".join(lines)


def _format_description(item: Spec) -> str:
    from hdsbench.registry.specs import Model

    if isinstance(item, Model):
        return f"{item.description}\n{_format_defaults(item)}"
    return item.description


def _format_value(value: object) -> str:
    match value:
        case None | False:
            return ""
        case True:
            return "yes"
        case int():
            return f"{value:,}"
        case list():
            return " / ".join(map(_format_value, value))
        case dict():
            return " / ".join(f"{_format_value(size)} {name}" for name, size in value.items())
    return str(value)
