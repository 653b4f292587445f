"""Tables of formatted cells, shared by the terminal, Markdown, LaTeX and HTML outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from hdsbench.analysis.dataset_results import DatasetResults
from hdsbench.analysis.result_table import ResultTable
from hdsbench.formatting import format_number
from hdsbench.results.labels import format_score_cell, format_undefined_metric_warning
from hdsbench.results.record import Record
from hdsbench.results.summary import (
    count_one_class_runs,
    count_unconverged_runs,
    count_unimproved_runs,
    get_costs,
    get_scores,
    is_development_set,
    is_one_class_pair,
)

UNIMPROVED_FLAG = "†"
DEVELOPMENT_FLAG = "‡"
UNCONVERGED_FLAG = "§"
ONE_CLASS_FLAG = "¶"
ONE_CLASS_RULE = "a pair is never marked best if at least half of its runs do"
MARK_SYMBOLS = {"best": "★", "tied": "≈", "better": "▲", "worse": "▼"}
COST_LABELS = {
    "run_seconds": "Run s",
    "precompute_ms": "Precompute ms",
    "epoch_ms": "Epoch ms",
    "inference_ms": "Inference ms",
    "peak_memory_mb": "Peak MB",
    "parameters": "Parameters",
    "epoch_mflop": "Epoch MFLOP",
    "features": "Features",
    "fit_seconds": "Fit s",
}


@dataclass(frozen=True)
class Cell:
    """One formatted table cell.

    Attributes:
        style: "best", "missing", the status of a failure, or empty.
        mark: The result of the significance test: a key of MARK_SYMBOLS, or empty.
        flags: The footnote symbols.
        tooltip: An explanation of the cell.
        sort_key: The value to sort by. Lower is better.
    """

    text: str
    style: str = ""
    mark: str = ""
    flags: str = ""
    tooltip: str = ""
    sort_key: float | None = None
    record: Record | None = None


@dataclass(frozen=True)
class DisplayTable:
    """A table of cells. The first cell of each row is its label.

    Attributes:
        text_column_count: The number of leading columns that contain text rather than numbers.
        dataset_column_count: The number of trailing columns that each show one dataset.
    """

    headings: list[str]
    rows: list[list[Cell]]
    subheadings: list[str] = field(default_factory=list)
    text_column_count: int = 1
    dataset_column_count: int = 0


def create_overview_table(table: ResultTable, metric: str | None = None) -> DisplayTable:
    """Tabulate the test scores in `metric`, or in each dataset's main metric with mean ranks."""
    subheadings = [_format_subheading(results, metric) for results in table.dataset_results]
    score_table = _create_dataset_table(
        table, subheadings, lambda results, model: _create_score_cell(results, model, metric)
    )
    ranking = table.ranking
    dataset_count = len(ranking.dataset_results)
    if metric or dataset_count < 2 or len(ranking.mean_ranks) < 2:
        return score_table
    rank_cells = {}
    for model, rank in ranking.mean_ranks.items():
        record_count = sum(model in results.records for results in ranking.dataset_results)
        suffix = f", ran on {record_count}" if record_count < dataset_count else ""
        rank_cells[model] = Cell(f"{rank:.1f}{suffix}", sort_key=rank)
    return replace(
        score_table,
        headings=["Model", "Mean rank", *score_table.headings[1:]],
        rows=[
            [row[0], rank_cells.get(row[0].text, Cell("–")), *row[1:]] for row in score_table.rows
        ],
        subheadings=["", f"{dataset_count} datasets", *subheadings],
    )


def _format_subheading(results: DatasetResults, metric: str | None) -> str:
    metric = metric or results.dataset.metric
    metric_info = results.representative_record.metrics.get(metric)
    parts = [metric]
    if metric_info and not metric_info.higher_is_better:
        parts.append("lower is better")
    if results.unranked_reason:
        parts.append("unranked")
    return ", ".join(parts)


def _create_score_cell(results: DatasetResults, model: str, metric: str | None) -> Cell:
    record, comparison = results.records.get(model), results.compare_models(metric)
    if not record or record.failure:
        return _create_placeholder_cell(record)
    if model not in comparison.signed_means:
        reason = record.runs[0].undefined.get(f"test {metric}", "")
        return Cell("–", tooltip=reason, record=record)
    is_best = comparison.has_best_mean(model) and not is_one_class_pair(record)
    relation = comparison.get_relation(model)
    if results.baseline:
        mark = relation
    elif is_best:
        mark = "best"
    else:
        # A one-class reference is not marked best, but must not be marked below lower means.
        mark = "tied" if relation == "tied" or model == comparison.reference else ""
    return Cell(
        format_score_cell(record, metric),
        style="best" if is_best else "",
        mark=mark,
        flags=_get_flags(record),
        tooltip=format_undefined_metric_warning(record),
        sort_key=-comparison.signed_means[model],
        record=record,
    )


def _get_flags(record: Record) -> str:
    conditions = {
        UNIMPROVED_FLAG: count_unimproved_runs(record),
        DEVELOPMENT_FLAG: is_development_set(record),
        UNCONVERGED_FLAG: count_unconverged_runs(record),
        ONE_CLASS_FLAG: count_one_class_runs(record),
    }
    return "".join(flag for flag, condition in conditions.items() if condition)


def create_cost_table(table: ResultTable, cost_name: str, hardware: str) -> DisplayTable:
    """Tabulate the cost `cost_name`, a key of COST_LABELS, of the pairs that ran on `hardware`."""
    costs = {
        results: {
            model: get_costs(record).get(cost_name)
            for model, record in results.records_by_hardware[hardware].items()
        }
        for results in table.dataset_results
    }
    min_costs = {
        results: min(filter(None, model_costs.values()), default=None)
        for results, model_costs in costs.items()
    }

    def create_cell(results: DatasetResults, model: str) -> Cell:
        record = results.records_by_hardware[hardware].get(model)
        if not record and (other_record := results.records.get(model)):
            return Cell("other hardware", "missing", tooltip=other_record.hardware.identity)
        if not record or record.failure:
            return _create_placeholder_cell(record)
        cost = costs[results][model]
        is_lowest = bool(cost and cost == min_costs[results] and len(costs[results]) > 1)
        style = "best" if is_lowest and not is_one_class_pair(record) else ""
        return Cell(format_number(cost), style, sort_key=cost, record=record)

    subheadings = [COST_LABELS[cost_name]] * len(table.dataset_results)
    return _create_dataset_table(table, subheadings, create_cell)


def _create_dataset_table(
    table: ResultTable,
    subheadings: Sequence[str],
    create_cell: Callable[[DatasetResults, str], Cell],
) -> DisplayTable:
    """Return a table with a row per model and a column per dataset."""
    rows = [
        [Cell(model), *(create_cell(results, model) for results in table.dataset_results)]
        for model in table.models
    ]
    labels = [results.label for results in table.dataset_results]
    return DisplayTable(
        ["Model", *labels], rows, ["", *subheadings], dataset_column_count=len(labels)
    )


def create_detail_table(results: DatasetResults, hardware: str) -> DisplayTable:
    """Tabulate every metric and cost of the models that finished on `hardware`."""
    records = results.records_by_hardware[hardware]
    best_first = results.compare_models().signed_means
    models = [model for model in best_first if model in records and not records[model].failure]
    main_metric = results.dataset.metric
    other_metrics = {name for model in models for name in records[model].metrics} - {main_metric}
    metrics = [main_metric, *sorted(other_metrics)]
    rows = []
    for model in models:
        record, costs = records[model], get_costs(records[model])
        texts = [format_score_cell(record, name) for name in metrics]
        texts += [format_number(costs.get(name)) for name in COST_LABELS]
        rows.append([*map(Cell, [model, *texts, record.engine.name if record.engine else ""])])
    return DisplayTable(["Model", *metrics, *COST_LABELS.values(), "Engine"], rows)


def create_published_table(table: ResultTable) -> DisplayTable:
    """Tabulate the published scores next to the measured ones. Variants are omitted."""
    rows = []
    for results in table.dataset_results:
        for model in table.models:
            record = results.records.get(model)
            if not record or record.model.variant:
                continue
            scores = [] if record.failure else get_scores(record, record.dataset.metric)
            for published in record.published:
                texts = [
                    results.label,
                    model,
                    published.source,
                    "; ".join(filter(None, [published.protocol, published.note])),
                    f"{published.mean}" + (f" ± {published.std}" if published.std else ""),
                    format_score_cell(record),
                    f"{fmean(scores) - published.mean:+z.1f}" if scores else "–",
                ]
                rows.append(list(map(Cell, texts)))
    headings = ["Dataset", "Model", "Source", "Their protocol", "Published", "Ours", "Difference"]
    return DisplayTable(headings, rows, text_column_count=4)


def _create_placeholder_cell(record: Record | None) -> Cell:
    """Return the cell of a pair that failed or was not run."""
    if not (record and record.failure):
        return Cell("not run", "missing", tooltip="The leaderboard has no record of this pair.")
    text = format_score_cell(record)
    return Cell(text, record.status, tooltip=record.failure.reason, record=record)
