"""Writes docs/api.md from the docstrings of the public names: `python docs/generate_api.py`."""

import inspect
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from docstring_parser import DocstringStyle, parse

import hdsbench

API_PAGE = Path(__file__).with_name("api.md")
HEADER = """# API reference

The public interface is what `hdsbench` and `hdsbench.nn` export. This page is generated from the
docstrings by `python docs/generate_api.py`."""
# These are objects of other libraries, which cannot have docstrings of ours.
DESCRIPTIONS = {
    "Count": "The annotation of a setting that is an integer of at least 1.",
    "Rate": "The annotation of a setting that is at least 0 and below 1.",
    "hookimpl": "The decorator of a plugin's `register_*` functions. See [Plugins](plugins.md).",
}


def render_page() -> str:
    names = sorted((name for name in dir(hdsbench) if name != "nn"), key=str.lower)
    members = {name: getattr(hdsbench, name) for name in names}
    members |= {f"nn.{name}": getattr(hdsbench.nn, name) for name in hdsbench.nn.__all__}
    blocks = [HEADER]
    for name, member in members.items():
        blocks.append(f"## `{name}`")
        if name in DESCRIPTIONS:
            blocks.append(DESCRIPTIONS[name])
            continue
        blocks += _render_member(name, member)
        if inspect.isclass(member):
            for method_name, method in _list_documented_methods(member):
                blocks += [f"### `{name}.{method_name}`", *_render_member(method_name, method)]
    return "\n\n".join(blocks) + "\n"


def _list_documented_methods(cls: type) -> Iterator[tuple[str, Any]]:
    for name, attribute in vars(cls).items():
        is_property = isinstance(attribute, property | cached_property)
        is_method = inspect.isfunction(attribute) or isinstance(
            attribute, classmethod | staticmethod
        )
        if (is_property or is_method) and attribute.__doc__ and not name.startswith("_"):
            yield name, getattr(cls, name)


def _render_member(name: str, member: Any) -> Iterator[str]:
    if not member.__doc__:
        raise ValueError(f"{name} is public, and has no docstring.")
    is_exception = inspect.isclass(member) and issubclass(member, Exception)
    if callable(member) and not is_exception:
        yield f"`{name}{_format_parameters(member)}`"
    docstring = parse(inspect.cleandoc(member.__doc__), DocstringStyle.GOOGLE)
    yield docstring.description.strip()
    items = [f"`{item.arg_name}`: {item.description}" for item in docstring.params]
    for item in docstring.many_returns:
        text = ": ".join(filter(None, [item.type_name, item.description]))
        items.append(f"**{'Yields' if item.is_generator else 'Returns'}:** {text}")
    items += [f"**Raises** `{item.type_name}`: {item.description}" for item in docstring.raises]
    if items:
        yield "\n".join(f"- {' '.join(item.split())}" for item in items)


def _format_parameters(member: Any) -> str:
    parameters = [
        parameter.replace(
            annotation=parameter.empty,
            default=str(parameter.default)
            if isinstance(parameter.default, Path)
            else parameter.default,
        )
        for parameter in inspect.signature(member).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


if __name__ == "__main__":
    API_PAGE.write_text(render_page(), "utf-8")
