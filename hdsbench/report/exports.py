"""Export of tables as JSON and LaTeX, and of figures as SVG and PDF."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from hdsbench.analysis.graph_effect import compare_graph_use
from hdsbench.analysis.result_table import ResultTable
from hdsbench.report import figures, summary
from hdsbench.report.dataframes import create_results_frame
from hdsbench.report.latex import format_latex_table
from hdsbench.report.scene import Scene
from hdsbench.results.store import write_atomically


def export_tables(
    tables: Sequence[ResultTable], output_directory: Path, formats: Collection[str]
) -> list[Path]:
    """Write each table to a subdirectory named after its conditions, and return the file paths."""
    if not formats:
        return []
    written_paths, names = [], _FileNameGenerator()
    for table in tables:
        table_directory = output_directory / names.generate_name(table.full_title)
        table_directory.mkdir(parents=True, exist_ok=True)
        if "json" in formats:
            write_atomically(path := table_directory / "table.json", _format_json(table))
            written_paths.append(path)
        if "tex" in formats:
            path = table_directory / "table.tex"
            write_atomically(path, format_latex_table(table, table_directory.name))
            written_paths.append(path)
        if suffixes := [suffix for suffix in ("svg", "pdf") if suffix in formats]:
            from hdsbench.report.matplotlib_renderer import render_figure

            for name, scene in _generate_figures(table):
                paths = [table_directory / f"{name}.{suffix}" for suffix in suffixes]
                render_figure(scene, paths)
                written_paths += paths
    return written_paths


class _FileNameGenerator:
    """Generates unique file names from arbitrary text."""

    def __init__(self) -> None:
        self._name_counts: Counter[str] = Counter()

    def generate_name(self, text: str) -> str:
        name = re.sub(r"[^a-z0-9]+", "-", text.lower())[:150].strip("-")
        self._name_counts[name] += 1
        count = self._name_counts[name]
        return name if count == 1 else f"{name}_{count}"


def _generate_figures(table: ResultTable) -> Iterator[tuple[str, Scene]]:
    if scene := figures.create_critical_difference_diagram(table.ranking):
        yield "critical-difference", scene
    if scene := figures.create_homophily_figure(table):
        yield "homophily", scene
    names = _FileNameGenerator()
    for results in table.dataset_results:
        for hardware in table.hardware_identities:
            hardware_label = hardware if len(table.hardware_identities) > 1 else ""
            for cost_name, scene in figures.create_trade_off_figures(results, hardware):
                yield names.generate_name(f"{results.label} {hardware_label} {cost_name}"), scene


def _format_json(table: ResultTable) -> str:
    ranking = table.ranking
    pairs = [
        (results, model, record)
        for results in table.dataset_results
        for model, record in results.records.items()
    ]
    frame = create_results_frame(record for *_, record in pairs)
    rows = json.loads(frame.to_json(orient="records"))
    for row, (results, model, record) in zip(rows, pairs, strict=True):
        comparison = results.compare_models()
        row |= {
            "row": model,
            "column": results.label,
            "settings": json.loads(row["settings"]),
            "reference": comparison.reference,
            "p": comparison.compute_p_value(model),
            "margin": comparison.margin,
            "untested_reason": comparison.untested_reason,
            "scores": [run.test.get(record.dataset.metric) for run in record.runs],
        }
    content: dict[str, Any] = {
        "title": table.title,
        "protocol": table.protocol.model_dump(),
        "limits": table.limits.model_dump(),
        "baseline": table.baseline,
        "answers": [item._asdict() for item in summary.summarize_table(table)],
        "graph_comparisons": {
            results.label: compare_graph_use(results)._asdict() for results in table.dataset_results
        },
        "ranked_datasets": [results.label for results in ranking.dataset_results],
        "mean_ranks": ranking.mean_ranks,
        "friedman_p": ranking.friedman_p_value,
        "comparisons": [
            {"better": better, "worse": worse, "p": p_value}
            for (better, worse), p_value in ranking.p_values.items()
        ],
        "results": rows,
    }
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"
