"""Pairs that predict one class are flagged, and never lead."""

import json

import numpy as np
import pandas as pd
import pytest

from hdsbench.analysis.result_table import ResultTable
from hdsbench.report import display_tables, figures
from hdsbench.report.summary import summarize_table
from helpers.record_factories import (
    create_failed_record,
    create_record,
    mark_one_class_runs,
    render_outputs,
)

NOISE = np.array([[1, -1, 0, 0], [0, 0, 1, -1], [-1, 1, -1, 1]])
PROTOCOL = {"epochs": 300}  # Prevents the unconverged flag.


def create_records(means, one_class_counts, dataset="churn"):
    """Return records of the models a, b and c, with four runs each."""
    return [
        mark_one_class_runs(create_record(model, dataset, mean + noise, protocol=PROTOCOL), count)
        for model, mean, noise, count in zip("abc", means, NOISE, one_class_counts, strict=True)
    ]


def get_marks(table):
    rows = sorted(display_tables.create_overview_table(table).rows, key=lambda row: row[0].text)
    return [display_tables.MARK_SYMBOLS.get(row[-1].mark, "") + row[-1].flags for row in rows]


def test_every_output_flags_the_cell_and_counts_the_runs(tmp_path):
    records = [
        *create_records([86, 85, 20], [3, 0, 0]),
        create_failed_record("d", "churn", protocol=PROTOCOL),
    ]
    outputs = render_outputs(records, tmp_path)
    for name, cell in {"terminal": "8¶", "README.md": "8¶", "index.html": "8<sup>¶<"}.items():
        assert outputs[name].count(cell) == 1, name
        assert "¶ Runs on churn that predict one class: a 3 of 4;" in outputs[name]
    assert outputs["table.tex"].count(r"0.8\textsuperscript{\P}") == 1
    assert r"\textsuperscript{\P} 3 runs predicted one class" in outputs["table.tex"]
    assert "<dt>One class ¶</dt><dd>a predicts one class in 3 of 4 runs" in outputs["index.html"]
    assert [outputs["index.html"].count(f">{score} ¶<") for score in (87, 85, 86)] == [1, 1, 1]
    assert r"\textbf" not in outputs["table.tex"]
    assert "**86" not in outputs["README.md"]
    expected = {"a": 3, "b": 0, "c": 0, "d": 0}
    results = pd.read_csv(tmp_path / "results.csv", index_col="model")
    assert results.one_class_runs.to_dict() == expected
    rows = json.loads(outputs["table.json"])["results"]
    assert {row["model"]: row["one_class_runs"] for row in rows} == expected
    runs = pd.read_csv(tmp_path / "runs.csv", index_col="model")
    assert runs.predicts_one_class["a"].tolist() == [True, True, True, False]


def test_no_flag_or_footnote_without_one_class_runs(tmp_path):
    for name, text in render_outputs(create_records([86, 85, 20], [0, 0, 0]), tmp_path).items():
        assert not any(phrase in text for phrase in ("¶", r"\P", "one class")), name


@pytest.mark.parametrize(
    ("means", "one_class_counts", "marks", "headline"),
    [
        ([86, 85, 20], [1, 0, 0], ["★¶", "≈", ""], "a leads, unconfirmed"),
        ([86, 85, 20], [2, 0, 0], ["≈¶", "≈", ""], "No leader"),
        ([86, 50, 20], [4, 0, 0], ["≈¶", "", ""], "No leader"),
        ([86, 86, 86], [4, 4, 4], ["≈¶", "≈¶", "≈¶"], "No leader"),
        ([86, 86, 20], [4, 0, 0], ["≈¶", "★", ""], "b leads, unconfirmed"),
        ([86, 50, 20], [0, 4, 4], ["★", "¶", "¶"], "a is best"),
    ],
)
def test_best_mark_is_omitted_and_not_reassigned(means, one_class_counts, marks, headline):
    table = ResultTable(create_records(means, one_class_counts))
    assert get_marks(table) == marks
    assert summarize_table(table)[0].headline == headline


def test_summary_explains_the_missing_leader():
    leader_item, test_item, *_ = summarize_table(
        ResultTable(create_records([86, 50, 20], [4, 0, 0]))
    )
    assert leader_item.detail == (
        "The best mean is 86.0 ± 0.8 accuracy on churn, but a predicts one class in 4 of 4 runs. "
        "Without such models, b has 50.0 ± 0.8."
    )
    assert test_item.headline == "No leader to test"


@pytest.mark.parametrize("baseline", [None, "a", "b"])
def test_one_class_model_is_never_highlighted(baseline):
    records = [r for dataset in "xy" for r in create_records([86, 50, 20], [4, 0, 0], dataset)]
    table = ResultTable(records, baseline)
    (hardware,) = table.hardware_identities
    for display_table in (
        display_tables.create_overview_table(table),
        display_tables.create_cost_table(table, "epoch_ms", hardware),
    ):
        assert [cell.style for cell in display_table.rows[0][-2:]] == ["", ""]
    trade_off_figures = figures.create_trade_off_figures(table.dataset_results[0], hardware)
    scenes = [scene for _, scene in trade_off_figures]
    scenes.append(figures.create_critical_difference_diagram(table.ranking))
    roles = [text.role for scene in scenes for text in scene.texts if text.text in ("a", "a 1.0")]
    assert roles == ["plain", "plain", "label"]


def test_a_figure_of_one_class_pairs_alone_has_no_front():
    table = ResultTable(create_records([86, 86, 86], [4, 4, 4]))
    (results,), (hardware,) = table.dataset_results, table.hardware_identities
    _, scene = next(figures.create_trade_off_figures(results, hardware))
    assert [dot.role for dot in scene.dots] == ["plain"] * 3


@pytest.mark.parametrize(
    ("counts", "headline", "phrase"),
    [
        (
            [4, 4, 0, 0],
            "No leader",
            "a has the best mean rank, 1.0, but predicts one class on w and x",
        ),
        ([4, 1, 0, 0], "a leads, unconfirmed", "a predicts one class on w."),
    ],
)
def test_one_class_on_half_of_the_datasets_prevents_the_lead(counts, headline, phrase):
    records = [
        record
        for dataset, count in zip("wxyz", counts, strict=True)
        for record in create_records([86, 50, 20], [count, 0, 0], dataset)
    ]
    leader_item, test_item, *_ = summarize_table(ResultTable(records))
    assert leader_item.headline == headline
    assert phrase in leader_item.detail
    assert "a on w" not in test_item.detail
