"""Grouping of records into tables, within which they are comparable."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from hdsbench.analysis.dataset_results import DatasetResults
from hdsbench.analysis.ranking import Ranking
from hdsbench.formatting import format_bytes, pluralize
from hdsbench.results.labels import format_model_label
from hdsbench.results.record import Record


class ResultTable:
    """Records with one task level, protocol and set of limits. `models` is in order of mean rank.

    With `is_level_in_title`, the title distinguishes the table from those of other levels.
    """

    def __init__(
        self,
        records: Sequence[Record],
        baseline: str | None = None,
        is_level_in_title: bool = False,
    ) -> None:
        self._title_prefix = (
            [f"{records[0].dataset.task.title()} classification"] if is_level_in_title else []
        )
        self.protocol, self.limits = records[0].protocol, records[0].limits
        self._names_by_label = {format_model_label(record): record.model.name for record in records}
        models = list(self._names_by_label)
        self.baseline = self._find_model_label(baseline) if baseline else None
        hardware_counts = Counter(record.hardware.identity for record in records)
        self.hardware_identities = [identity for identity, _ in hardware_counts.most_common()]
        self.dataset_results = [
            DatasetResults(label, version_records, self.hardware_identities, self.baseline)
            for label, version_records in _group_by_dataset_version(records)
        ]
        _mark_duplicates_unranked(self.dataset_results)
        self.ranking = Ranking(models, self.dataset_results, self.baseline)
        self.models = list(dict.fromkeys([*self.ranking.mean_ranks, *models]))

    def _find_model_label(self, model: str) -> str | None:
        """Return `model` if it is a row label, or else the label of its only variant."""
        if model in self._names_by_label:
            return model
        labels = [label for label, name in self._names_by_label.items() if name == model]
        return labels[0] if len(labels) == 1 else None

    @property
    def title(self) -> str:
        protocol, limits = self.protocol, self.limits
        runs = pluralize(protocol.runs, "run")
        parts = [runs if protocol.splits == "official" else f"{runs} on {protocol.splits} splits"]
        parts += [pluralize(protocol.trials, "tuning trial") if protocol.trials else "untuned"]
        if limits.memory_bytes:
            parts.append(f"{format_bytes(limits.memory_bytes)} limit")
        if limits.timeout_seconds:
            parts.append(f"{limits.timeout_seconds:g} s limit")
        return ", ".join([*self._title_prefix, *parts])

    @property
    def training_summary(self) -> str:
        protocol = self.protocol
        epochs = pluralize(protocol.epochs, "epoch")
        if protocol.min_epochs < protocol.epochs:
            epochs = f"{protocol.min_epochs} to {epochs}, patience {protocol.patience}"
        if protocol.early_stopping == "metric":
            epochs += ", selected by the validation metric"
        return f"{epochs}, seed {protocol.seed}"

    @property
    def full_title(self) -> str:
        """The protocol and limits that distinguish this table from the others."""
        return f"{self.title}, {self.training_summary}"

    @property
    def caption(self) -> str:
        return f"{self.training_summary}, on {' and '.join(self.hardware_identities)}."

    @cached_property
    def other_metrics(self) -> list[str]:
        """The recorded metrics, except one that is the main metric of every dataset."""
        records = (
            record for results in self.dataset_results for record in results.records.values()
        )
        metrics = {metric for record in records for metric in record.metrics}
        main_metrics = {results.dataset.metric for results in self.dataset_results}
        return sorted(metric for metric in metrics if main_metrics != {metric})


def _group_by_dataset_version(records: Sequence[Record]) -> Iterator[tuple[str, list[Record]]]:
    """Yield a label and the records for each combination of name, fingerprint and main metric."""
    versions: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
    for record in records:
        dataset = record.dataset
        versions[dataset.name, dataset.fingerprint, dataset.metric].append(record)
    version_counts = Counter(name for name, _, _ in versions)
    metric_counts = Counter((name, fingerprint) for name, fingerprint, _ in versions)
    for (name, fingerprint, metric), version_records in versions.items():
        qualifiers = ["altered"] if version_records[0].dataset.altered else []
        if version_counts[name] > 1:
            qualifiers.append(fingerprint[:6])
        if metric_counts[name, fingerprint] > 1:
            qualifiers.append(metric)
        yield f"{name} ({', '.join(qualifiers)})" if qualifiers else name, version_records


def _mark_duplicates_unranked(dataset_results: Sequence[DatasetResults]) -> None:
    """Rank only one version or copy of each dataset, since they are not independent samples.

    The one with the most records is ranked, and among those the last requested.
    """
    ranked_labels: dict[tuple[str, str], str] = {}
    preferred_first = sorted(
        dataset_results, key=lambda r: (len(r.records), r.last_requested_at), reverse=True
    )
    for results in preferred_first:
        if results.unranked_reason:
            continue
        keys = [("name", results.dataset.name), ("data", results.dataset.fingerprint)]
        if duplicate := next((ranked_labels[key] for key in keys if key in ranked_labels), None):
            results.unranked_reason = f"it is a version or a copy of {duplicate}"
        else:
            ranked_labels |= dict.fromkeys(keys, results.label)


def create_result_tables(
    records: Iterable[Record], baseline: str | None = None
) -> list[ResultTable]:
    """Return a table per level and set of conditions, by descending budget, then by pair count.

    Levels are ranked apart, because many models support only one.
    """
    groups: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in records:
        groups[record.dataset.task, *record.table_key].append(record)

    def get_sort_key(group: list[Record]) -> tuple[int, ...]:
        protocol = group[0].protocol
        return protocol.trials, protocol.runs * protocol.epochs, len(group)

    sorted_groups = sorted(groups.values(), key=get_sort_key, reverse=True)
    has_several_levels = len({level for level, *_ in groups}) > 1
    return [ResultTable(group, baseline, has_several_levels) for group in sorted_groups]
