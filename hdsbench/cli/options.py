"""Command-line parameters for the options of `RunConfig`."""

from typing import Any

from typer import Option

from hdsbench.config import DEFAULTS, RunConfig, get_flag
from hdsbench.errors import UsageError


def create_option(name: str, show_default: str | bool = True) -> Any:
    """Return a Typer option with the flag, default and help of a field of `RunConfig`."""
    default, entry = getattr(DEFAULTS, name), RunConfig.get_help(name)
    is_repeatable = isinstance(default, tuple | dict) or name in ("models", "datasets")
    if is_repeatable and default and show_default is True:
        show_default = default
    return Option(
        None if is_repeatable else default,
        get_flag(name),
        help=entry.text,
        metavar=entry.metavar,
        rich_help_panel=entry.panel,
        show_default=show_default,
    )


def collect_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Select the `RunConfig` options that have a value in a command's `arguments`."""
    options = {
        name: value
        for name, value in arguments.items()
        if name in RunConfig.model_fields and value is not None
    }
    return options | {"settings": _parse_assignments(options.get("settings") or [])}


def _parse_assignments(texts: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        path, equals_sign, value = map(str.strip, text.partition("="))
        if not equals_sign:
            raise UsageError(
                f"--set {text}: write it as MODEL.SETTING=VALUE, such as gcn.hidden=64."
            )
        if path in values:
            raise UsageError(
                f"--set {path} is given twice, as {values[path]} and {value}. To compare both, "
                "run the command once for each, with the same --out."
            )
        values[path] = value
    return values
