"""Rendering of a leaderboard's HTML page and README from the Jinja templates."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from hdsbench.analysis.dataset_results import DatasetResults
from hdsbench.analysis.result_table import ResultTable
from hdsbench.report import display_tables, figures, record_details, summary
from hdsbench.report.display_tables import DisplayTable
from hdsbench.report.footnotes import create_footnotes
from hdsbench.report.legends import format_legend
from hdsbench.report.scene import Point
from hdsbench.report.text import escape_markdown, format_markdown_table

# The first line of each generated document. Only a file that starts with it is overwritten.
SIGNATURE = "<!-- Made by hdsbench from the records beside this file. -->"
_COST_VIEWS = {
    "run_seconds": "Time for one run",
    "epoch_ms": "Time for an epoch",
    "inference_ms": "Inference time",
    "peak_memory_mb": "Peak memory",
    "parameters": "Parameters",
}


class View(NamedTuple):
    """One option of the page's table selector."""

    group: str
    name: str
    table: DisplayTable
    legend: str


def render_document(
    template_name: str, title: str, tables: Sequence[ResultTable], unreadable_files: Sequence[str]
) -> str:
    dataset_results = [results for table in tables for results in table.dataset_results]
    datasets: dict[tuple[str, str], DatasetResults] = {}
    for results in dataset_results:
        datasets.setdefault((results.dataset.name, results.dataset.fingerprint), results)
    models = (record.model for results in dataset_results for record in results.records.values())
    descriptions = sorted((model.name, model.description) for model in models if model.description)
    template = _get_environment().get_template(template_name)
    return template.render(
        signature=SIGNATURE,
        title=title,
        tables=tables,
        unreadable_files=unreadable_files,
        datasets=list(datasets.values()),
        models=dict(descriptions),
    )


def create_views(table: ResultTable) -> list[View]:
    views = [_create_score_view(table, metric) for metric in [None, *table.other_metrics]]
    for hardware in table.hardware_identities:
        for cost_name, name in _COST_VIEWS.items():
            cost_table = display_tables.create_cost_table(table, cost_name, hardware)
            views.append(View(f"Costs on {hardware}", name, cost_table, "Bold is the lowest cost."))
    return views


def _create_score_view(table: ResultTable, metric: str | None) -> View:
    legend = f"Test scores, mean ± sd. {format_legend(table, metric)}"
    if table.baseline:
        legend += " Bold is the best mean."
    score_table = display_tables.create_overview_table(table, metric)
    return View("Scores", metric or "Main metric", score_table, legend)


def _format_points(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in points)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("hdsbench.report"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "escape_markdown": escape_markdown,
        "format_markdown_table": format_markdown_table,
        "format_points": _format_points,
    }
    environment.globals |= {
        "create_footnotes": create_footnotes,
        "create_views": create_views,
        "display_tables": display_tables,
        "figures": figures,
        "format_legend": format_legend,
        "record_details": record_details,
        "summarize_table": summary.summarize_table,
    }
    return environment
