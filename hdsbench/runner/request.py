"""A run's configuration, with its Python objects and plugin files resolved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from hdsbench.config import RunConfig
from hdsbench.registry.plugin_files import PluginFile
from hdsbench.registry.user_objects import is_name_or_path, normalize_datasets, normalize_models
from hdsbench.results.record import Record


@dataclass(frozen=True)
class RunRequest:
    """`models` and `datasets` list names and Python objects, and replace those of `config`.

    A rerun takes its search, if any, from `source_record`. `study_settings` override
    `config.settings`.
    """

    config: RunConfig
    models: Sequence[Any]
    datasets: Sequence[Any]
    plugin_files: Sequence[PluginFile]
    source_record: Record | None = None
    study_settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Validate the options of `RunConfig`, and read the plugin files. Raises UsageError."""
        config = RunConfig.from_options(**options)
        models = normalize_models(config.models)
        datasets = normalize_datasets(config.datasets, config.label_column)
        return cls(config, models, datasets, PluginFile.read_all(config.plugins))

    @property
    def user_models(self) -> list[Any]:
        """The models that were passed as Python objects."""
        return [model for model in self.models if not is_name_or_path(model)]
