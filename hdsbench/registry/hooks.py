"""The hooks with which plugins register models, datasets, metrics and studies."""

from collections.abc import Iterable

import pluggy

from hdsbench.registry.specs import Dataset, DatasetFamily, Metric, Model, Study

hookspec = pluggy.HookspecMarker("hdsbench")
hookimpl = pluggy.HookimplMarker("hdsbench")
"""Decorator that marks a plugin's function as the implementation of a hook.

The function must be named `register_models`, `register_datasets`, `register_metrics` or
`register_studies`, take no argument, and return the objects to register.
"""


@hookspec
def register_models() -> Iterable[Model] | None:
    """Return the plugin's models."""


@hookspec
def register_datasets() -> Iterable[Dataset | DatasetFamily] | None:
    """Return the plugin's datasets."""


@hookspec
def register_metrics() -> Iterable[Metric] | None:
    """Return the plugin's metrics."""


@hookspec
def register_studies() -> Iterable[Study] | None:
    """Return the plugin's studies."""
