"""Digests a model's definition, to distinguish models that a script passes under one name."""

from collections.abc import Iterator
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from hdsbench.introspection.object_graph import (
    ARRAY_TYPES,
    SCALAR_TYPES,
    compute_checksum,
    is_user_code,
    walk_code,
    walk_references,
)
from hdsbench.introspection.source_digest import compute_digest

_TYPES_WITH_STABLE_REPR = (
    *SCALAR_TYPES,
    Enum,
    PurePath,
    range,
    np.dtype,
    torch.dtype,
    torch.device,
)


def digest_definition(build: object) -> str:
    """Digest the code and constants that `build` refers to, ignoring their source locations."""
    references = walk_references([("build", build)])
    return compute_digest(
        repr((path, *_describe_value(value))).encode() for path, value in references
    )


def _describe_value(value: Any) -> Iterator[object]:
    if isinstance(value, _TYPES_WITH_STABLE_REPR):
        yield value
    elif isinstance(value, ARRAY_TYPES):
        yield compute_checksum(value)
    elif isinstance(value, FunctionType) and is_user_code(value):
        for code in walk_code(value.__code__):
            constants = [
                sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
                for constant in code.co_consts
                if not isinstance(constant, CodeType)
            ]
            yield code.co_code, code.co_names, constants
    elif isinstance(value, ModuleType):
        yield value.__name__
    else:
        yield getattr(value, "__qualname__", type(value).__qualname__)
