"""Converts models and data that are passed as Python objects into specifications."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence, Set
from itertools import chain, count
from os import PathLike
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from hdsbench.data.pyg import convert_to_data, is_convertible_to_data
from hdsbench.data.user.type_checks import is_readable_object
from hdsbench.errors import DataError, InputError, UsageError
from hdsbench.registry.forward_parameters import WHOLE_GRAPH_INPUTS, list_class_forward_parameters
from hdsbench.registry.pyg_models import find_pyg_model
from hdsbench.registry.specs import Dataset, Model

if TYPE_CHECKING:
    from hdsbench.data.datasets import Data

type ModelLike = str | Model | Callable[..., Any]
type Models = ModelLike | Iterable[ModelLike]
# PyG's graphs and datasets are iterables too.
type Datasets = str | PathLike[str] | Dataset | Data | Iterable[Any]

_EDGE_INPUTS = (*WHOLE_GRAPH_INPUTS, "edge_index", "adj_t")


def is_name_or_path(value: object) -> TypeGuard[str | PathLike[str]]:
    return isinstance(value, str | PathLike)


def normalize_models(models: Any) -> list[Any]:
    """Return `models` as a list of names and of objects that `to_model` accepts."""
    is_single = is_name_or_path(models) or callable(models) or not isinstance(models, Iterable)
    return [models] if is_single else list(models)


def to_model(
    value: Any, reserved_names: Container[str] = (), user_names: Container[str] = ()
) -> Model:
    """Wrap a class, a partial or a factory in a `Model` of its name.

    The name gets the prefix "my-" while a plugin has reserved it, and a suffix such as "-2" if it
    is among `user_names`, those of the earlier objects of the call.
    """
    if isinstance(value, Model):
        return value
    if pyg_model := find_pyg_model(value):
        return pyg_model
    build = getattr(value, "func", value)
    if not isinstance(build, type | FunctionType):
        raise UsageError(
            f"A model is a name, a class or a hdsbench.Model, not an instance of "
            f"{type(value).__name__}. Each run creates an instance as "
            "Class(in_features, out_features)."
        )
    stem = build.__name__.strip("<>")
    while stem in reserved_names and stem not in user_names:
        stem = f"my-{stem}"
    parameters = list_class_forward_parameters(value)
    return Model(
        _find_unused_name(stem, reserved_names),
        value,
        description=(build.__doc__ or "").strip().partition("\n")[0],
        uses_graph=parameters is None
        or any(parameter.input_name in _EDGE_INPUTS for parameter in parameters),
    )


def _find_unused_name(stem: str, reserved_names: Container[str]) -> str:
    candidates = chain([stem], (f"{stem}-{index}" for index in count(2)))
    return next(candidate for candidate in candidates if candidate not in reserved_names)


def normalize_datasets(
    value: Any, label_column: str | None = None
) -> list[str | PathLike[str] | Dataset]:
    """Return `value` as a list of names, paths and `Dataset` objects.

    A list of PyG graphs is one dataset if each graph has a single label.
    """
    # Any other iterable, such as a graph or a loader, is one dataset.
    is_collection = (
        isinstance(value, Set | Iterator | list | tuple) or getattr(value, "ndim", 0) == 1
    )
    value = list(value) if is_collection else value
    is_single = (
        not is_collection
        or is_readable_object(value)
        or (is_convertible_to_data(value) and all(map(_has_one_label, value)))
    )
    items = [value] if is_single else value
    datasets: list[str | PathLike[str] | Dataset] = []
    for item in items:
        if is_name_or_path(item) or isinstance(item, Dataset):
            datasets.append(item)
        else:
            reserved_names = [other.name for other in datasets if isinstance(other, Dataset)]
            datasets.append(_to_dataset(item, reserved_names, label_column))
    return datasets


def _has_one_label(graph: Any) -> bool:
    y = getattr(graph, "y", None)
    return y is not None and np.shape(y)[:1] in [(), (1,)]


def _to_dataset(value: Any, reserved_names: Sequence[str], label_column: str | None) -> Dataset:
    raw_name = getattr(value, "name", None)
    stem = " ".join(raw_name.replace(",", " ").split()) if isinstance(raw_name, str) else ""
    stem = "data" if stem in ("", "all") else stem
    name = _find_unused_name(stem, reserved_names)
    try:
        data = convert_to_data(value, label_column)
    except DataError as error:
        raise InputError(f"Dataset {name}: {error}") from None
    return Dataset(
        name, lambda label_column=None: data, description="Given from Python", is_user_data=True
    )
