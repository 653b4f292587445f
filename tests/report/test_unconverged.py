"""The flag on runs that reach the epoch limit while still improving."""

from io import StringIO

import pandas as pd
import pytest

from hdsbench.analysis.result_table import ResultTable
from hdsbench.report.latex import format_latex_table
from hdsbench.report.text import format_for_terminal
from hdsbench.results.record import TrainingHistory
from hdsbench.results.store import read_record
from hdsbench.results.summary import count_unconverged_runs
from helpers.record_factories import (
    FORMAT_1_LEADERBOARD,
    create_failed_record,
    create_leaderboard,
    create_record,
)

PROTOCOL = {"epochs": 300, "patience": 20}


def create_trained_record(model, epoch_pairs):
    """Return a record with a run per (best epoch, last epoch). None is a run without training."""
    template = create_record(model, scores=[80.0] * len(epoch_pairs), protocol=PROTOCOL)
    histories = (
        pair and TrainingHistory(best_epoch=pair[0], epochs=pair[1], curves={})
        for pair in epoch_pairs
    )
    runs = [
        run.model_copy(update={"training": history})
        for run, history in zip(template.runs, histories, strict=True)
    ]
    return template.model_copy(update={"runs": runs})


@pytest.mark.parametrize(
    ("epoch_pair", "expected"),
    [((300, 300), 1), ((281, 300), 1), ((280, 300), 0), ((299, 299), 0), (None, 0)],
)
def test_only_the_epoch_limit_within_patience_counts(epoch_pair, expected):
    assert count_unconverged_runs(create_trained_record("a", [epoch_pair])) == expected


def test_a_format_1_record_is_flagged():
    record = read_record(next(FORMAT_1_LEADERBOARD.glob("records/karate.gcn.*")))
    assert count_unconverged_runs(record) == 2


def render_all_formats(records, directory):
    table = ResultTable(records)
    return create_leaderboard(directory, records) | {
        "text": format_for_terminal(table, 500),
        "tex": format_latex_table(table, "x"),
    }


def test_every_output_flags_the_cell_and_counts_the_runs(tmp_path):
    records = [
        create_trained_record("slow", [(300, 300), (290, 300), (100, 120)]),
        create_trained_record("fast", [(100, 120)] * 3),
        create_failed_record("broken", protocol=PROTOCOL),
    ]
    outputs = render_all_formats(records, tmp_path)
    cells = {"text": "0.0§", "README.md": "0.0**§", "index.html": "0.0<sup>§</sup>"}
    for name, cell in cells.items():
        assert outputs[name].count(cell) == 1, name
        warning = "2 runs reached the limit of 300 epochs while still improving; raise --epochs"
        assert f"§ On karate, {warning}: slow 2 of 3" in outputs[name]
    assert outputs["tex"].count(r"0.0}\textsuperscript{\S}") == 1
    assert r"\textsuperscript{\S} 2 runs reached the limit of 300 epochs" in outputs["tex"]
    for detail in ("<dt>Unconverged §</dt><dd>2 runs", ">290 of 300 §<", ">300 of 300 §<"):
        assert outputs["index.html"].count(detail) == 1
    results = pd.read_csv(StringIO(outputs["results.csv"]), index_col="model")
    assert results.unconverged.to_dict() == {"slow": 2, "fast": 0, "broken": 0}


def test_converged_runs_leave_no_flag_or_footnote(tmp_path):
    outputs = render_all_formats([create_trained_record("a", [(280, 300)])], tmp_path)
    for name, text in outputs.items():
        assert not any(phrase in text for phrase in ("§", r"\S", "still improving")), name
