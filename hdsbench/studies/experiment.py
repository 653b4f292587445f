"""`Experiment`: the interface through which a study runs models and loads datasets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hdsbench.config import RunConfig
from hdsbench.data.datasets import GraphData
from hdsbench.errors import UsageError
from hdsbench.executors.base import Executor
from hdsbench.graph.graph import Graph
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.registry.registry import Registry
from hdsbench.report.dataframes import create_runs_frame
from hdsbench.results.record import Record
from hdsbench.runner.api import get_results_frame, run_benchmark_on_executor
from hdsbench.runner.assignments import check_no_assignment_is_overridden, group_changes_by_model
from hdsbench.runner.request import RunRequest
from hdsbench.studies.plotting import plot_scores
from hdsbench.worker.devices import choose_devices


class Experiment:
    """The argument of a study's `conduct` function. It applies the user's options to each run.

    Attributes:
        results: The table that each call of `run` has returned so far.
    """

    def __init__(self, request: RunRequest, registry: Registry, executor: Executor) -> None:
        self._executor = executor
        self._request, self._registry = request, registry
        self._datasets = registry.datasets.select(request.datasets)
        self._config = config = request.config
        # A study's own computations run on the driver, which on a cluster may have no GPU.
        applies_to_driver = config.executor == "local" or config.device.strip().lower() == "cpu"
        driver_device = config.device if applies_to_driver else "auto"
        self._device = torch.device(choose_devices(driver_device, config.limits)[0])
        self.results: list[pd.DataFrame] = []
        self._records: dict[str, Record] = {}

    @property
    def models(self) -> list[str]:
        """The names of the selected models: the user's, or else the study's defaults."""
        return [model.name for model in self._registry.select_models(self._request.models)]

    @property
    def runs(self) -> pd.DataFrame:
        """The rows of runs.csv for all pairs that have run so far."""
        return create_runs_frame(self._records.values())

    def run(
        self,
        models: str | None = None,
        *,
        splits: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Run models on the study's datasets, as `hdsbench.run` does with the user's options.

        Args:
            models: Names or groups, separated by commas. By default the selected models.
            splits: Overrides the `splits` option.
            settings: Values such as `{"gcn.hidden": 64}`. They override the user's `--set`.

        Returns:
            A row for each pair, with the columns of results.csv.
        """
        request = self._request
        selected = [models] if models else request.models
        changes = {
            "splits": splits or self._config.splits,
            "settings": self._select_user_settings(selected),
        }
        config = RunConfig.from_options(**dict(self._config) | changes)
        request = replace(request, config=config, models=selected, study_settings=settings or {})
        result = run_benchmark_on_executor(self._executor, request)
        self._records |= {record.key: record for record in result.records}
        self.results.append(get_results_frame(result, request))
        return self.results[-1]

    def _select_user_settings(self, models: Sequence[Any]) -> dict[str, Any]:
        """Return the user's settings, except those for selected models that are not in `models`."""
        settings = self._config.settings
        if not any(self._request.models):
            return dict(settings)
        running_names = {model.name for model in self._registry.select_models(models)}

        def is_for_other_models(path: str) -> bool:
            if not (prefix := path.rpartition(".")[0]):
                return False
            names = {model.name for model in self._registry.models.select(prefix)}
            return names.isdisjoint(running_names) and not names.isdisjoint(self.models)

        return {path: value for path, value in settings.items() if not is_for_other_models(path)}

    def sweep(
        self,
        setting: str,
        values: Iterable[Any],
        models: str | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Call `run` once for each value of one setting.

        Args:
            setting: The setting's name, without a model prefix. It overrides the user's `--set`.
            values: The values to run.
            models: As in `run`.
            settings: As in `run`.

        Returns:
            The concatenated tables of `run`, with the added columns `setting` and `value`.
        """
        selected = self._registry.select_models([models] if models else self._request.models)
        tables = []
        for value in values:
            changes = {
                **(settings or {}),
                **{f"{model.name}.{setting}": value for model in selected},
            }
            table = self.run(models, settings=changes)
            tables.append(table.assign(setting=setting, value=[value] * len(table)))
        return pd.concat(tables, ignore_index=True)

    def graph_datasets(self) -> Iterator[tuple[str, GraphData, Graph]]:
        """Load the study's datasets one at a time.

        Yields:
            A dataset's name, its `GraphData` with all labels, and its `Graph` on the device.

        Raises:
            UsageError: A dataset is not graph-level, or has several labels for each graph.
        """
        for dataset in self._datasets:
            data = load_dataset(dataset, self._config.data_dir, self._config.label_column).data
            if not isinstance(data, GraphData) or data.is_multilabel:
                raise UsageError(
                    f"This study needs graphs with one label each, which {dataset.name} is not."
                )
            yield dataset.name, data, Graph.from_data(data, self._device)

    def settings(self, model: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return the value of each of a model's graph-level settings.

        Args:
            model: The model's name.
            defaults: Values that override the model's defaults. The user's `--set` overrides both.
        """
        (selected,) = self._registry.select_models([model])
        changes = group_changes_by_model(self._config.settings, [selected], self._registry)
        check_no_assignment_is_overridden(self._config.settings, self._registry)
        return selected.resolve({**defaults, **changes[selected.name]}, "graph")

    plot = staticmethod(plot_scores)

    @staticmethod
    def figure(panels: int) -> tuple[Figure, list[Axes]]:
        """Return an empty Matplotlib figure and its `panels` axes, arranged in two columns."""
        columns, rows = min(panels, 2), (panels + 1) // 2
        figure = Figure((5.2 * columns, 4.2 * rows))
        return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]
