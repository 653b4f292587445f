"""The footnotes of a table, which explain its failed and flagged cells."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from hdsbench.analysis.dataset_results import DatasetResults
from hdsbench.analysis.result_table import ResultTable
from hdsbench.report.display_tables import (
    DEVELOPMENT_FLAG,
    ONE_CLASS_FLAG,
    ONE_CLASS_RULE,
    UNCONVERGED_FLAG,
    UNIMPROVED_FLAG,
)
from hdsbench.results.labels import (
    STATUS_LABELS,
    format_unconverged_warning,
    format_undefined_metric_warning,
)
from hdsbench.results.record import Record
from hdsbench.results.summary import (
    count_one_class_runs,
    count_unconverged_runs,
    count_unimproved_runs,
    is_development_set,
)


def create_footnotes(table: ResultTable) -> list[str]:
    datasets_by_note, development_sets = defaultdict(list), defaultdict(list)
    source_digests = defaultdict(set)
    for results in table.dataset_results:
        for model, record in results.records.items():
            for note in filter(None, _generate_pair_notes(record)):
                datasets_by_note[model, note].append(results.label)
            if is_development_set(record) and not record.failure:
                development_sets[model].append(results.label)
            source_digests[model, record.dataset.task].add(record.model.source)
    footnotes = []
    for (model, note), labels in datasets_by_note.items():
        footnotes.append(f"{model} on {', '.join(labels)}: {note}")
    for model, labels in development_sets.items():
        footnotes.append(f"{DEVELOPMENT_FLAG} {model} was developed on {', '.join(labels)}")
    for results in table.dataset_results:
        footnotes += _generate_dataset_notes(results)
    margins = ", ".join(
        f"{results.label} {margin:.3g}"
        for results in table.dataset_results
        if (margin := results.compare_models().margin)
    )
    if margins:
        footnotes.append(f"A gap is significant above these margins: {margins}")
    mixed_code_models = dict.fromkeys(
        model for (model, _), digests in source_digests.items() if len(digests) > 1
    )
    if mixed_code_models:
        footnotes.append(f"Different code made the cells of {', '.join(mixed_code_models)}")
    return footnotes


def _generate_pair_notes(record: Record) -> Iterator[str]:
    if record.failure:
        yield f"{STATUS_LABELS.get(record.status, record.status)}: {record.failure.reason}"
        return
    yield format_undefined_metric_warning(record)
    if failed_trials := record.failed_trials:
        first_failure = f"the first with {failed_trials[0].status}: {failed_trials[0].reason}"
        yield f"{len(failed_trials)} of {len(record.trials)} trials failed, {first_failure}"
    if record.trials_from:
        yield "run again with the settings that an earlier search chose"


def _generate_dataset_notes(results: DatasetResults) -> Iterator[str]:
    if counts := _format_run_counts(results, count_unimproved_runs):
        subject = (
            f"{UNIMPROVED_FLAG} Runs on {results.label} that never improved on their first epoch"
        )
        yield f"{subject}: {counts}"
    if warning := format_unconverged_warning(list(results.records.values())):
        counts = _format_run_counts(results, count_unconverged_runs)
        yield f"{UNCONVERGED_FLAG} On {results.label}, {warning}: {counts}"
    if counts := _format_run_counts(results, count_one_class_runs):
        subject = f"{ONE_CLASS_FLAG} Runs on {results.label} that predict one class"
        yield f"{subject}: {counts}; {ONE_CLASS_RULE}"
    if results.unranked_reason:
        yield f"{results.label} is not ranked: {results.unranked_reason}"


def _format_run_counts(results: DatasetResults, count_runs: Callable[[Record], int]) -> str:
    return ", ".join(
        f"{model} {count} of {len(record.runs)}"
        for model, record in results.records.items()
        if (count := count_runs(record))
    )
