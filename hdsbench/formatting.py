"""Formatting of sizes, numbers, names and settings. One MB is 10**6 bytes throughout."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

MB = 10**6
MAX_LISTED_NAMES = 4


def format_bytes(size: int) -> str:
    for unit, scale in [("TB", 10**12), ("GB", 10**9), ("MB", MB), ("kB", 10**3)]:
        if size >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size} bytes"


def format_number(value: float | str | None) -> str:
    """Round `value` to a precision that suits its magnitude. A missing value becomes a dash."""
    if value is None or isinstance(value, str):
        return value or "–"
    if isinstance(value, int) or value >= 100:
        return f"{value:,.0f}"
    if value >= 10:
        return f"{value:.1f}"
    return f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def format_names(names: Sequence[str], limit: int = MAX_LISTED_NAMES) -> str:
    """Return "a, b and c", or "a, b, c and 5 more" if there are more than `limit` names."""
    if len(names) > limit:
        return f"{', '.join(names[: limit - 1])} and {len(names) - limit + 1} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def format_value(value: Any) -> str:
    """Return a string unchanged, and any other value as compact JSON."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def format_settings(settings: Mapping[str, Any]) -> str:
    """Format each setting in the syntax of `--set`."""
    return ", ".join(f"{name}={format_value(value)}" for name, value in settings.items())


def normalize_name(name: str) -> str:
    """Return the lookup form of `name`, which ignores case and treats `_` as `-`."""
    return name.strip().lower().replace("_", "-")


def sanitize_text(text: str) -> str:
    """Remove line breaks, and control characters that a terminal or XML parser would interpret."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
