"""Reads users' annotations, as strings if they use names that only a type checker imports."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def get_signature(function: Callable[..., Any], *, eval_str: bool = False) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=eval_str)
    except NameError:
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.STRING)


@contextmanager
def resolve_annotations(owner: Any) -> Iterator[dict[str, Any]]:
    """Yield the annotations of `owner`. In the block, `owner.__annotations__` does not raise."""
    try:
        annotations = owner.__annotations__
    except NameError:
        from annotationlib import Format, get_annotations

        annotate = owner.__annotate__
        owner.__annotations__ = get_annotations(owner, format=Format.STRING)
        try:
            yield owner.__annotations__
        finally:
            owner.__annotate__ = annotate
    else:
        yield annotations
