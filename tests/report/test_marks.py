"""Significance marks are monotone in the gap, and no output cites a test that was not run."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsbench.analysis.result_table import ResultTable
from hdsbench.report import display_tables, figures
from hdsbench.report.legends import format_legend
from helpers.record_factories import (
    create_failed_record,
    create_record,
    create_record_grid,
    render_outputs,
)

TEST_CITATION = re.compile(r"≈|approx|▲|▼|~|Tukey|t-test|Holm|Bonferroni|shown to differ|p = ")


def get_marks(table):
    return {name.text: cell.mark for name, cell in display_tables.create_overview_table(table).rows}


@settings(max_examples=100)
@given(
    models=st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from([0, 0.5, 2, 10])), min_size=3, max_size=6
    ),
    run_count=st.sampled_from([3, 10]),
    higher_is_better=st.booleans(),
    baseline=st.sampled_from([None, "0"]),
    seed=st.integers(0, 1000),
)
def test_marks_are_monotone_in_the_mean(models, run_count, higher_is_better, baseline, seed):
    rng = np.random.default_rng(seed)
    metrics = {"accuracy": {"higher_is_better": higher_is_better, "unit": "", "source": None}}
    scores = {str(index): rng.normal(*model, run_count) for index, model in enumerate(models)}
    records = [create_record(model, scores=scores[model], metrics=metrics) for model in scores]
    table = ResultTable(records, baseline)
    marks = get_marks(table) | ({baseline: "tied"} if baseline else {})
    if not any(deviation for _, deviation in models):
        assert {mark for model, mark in marks.items() if model != baseline} <= {"best", ""}
        return
    order = ["better", "tied", "worse"] if baseline else ["best", "tied", ""]
    best_first = sorted(scores, key=lambda model: scores[model].mean(), reverse=higher_is_better)
    levels = [order.index(marks[model]) for model in best_first]
    assert levels == sorted(levels)


def test_low_variance_model_above_a_tied_noisy_model_is_tied():
    split_effects = np.random.default_rng(0).normal(0, 3, 10)
    scores = {"best": 80, "stable": 75, "noisy": 70 + np.tile([-12, 12], 5), "low": 20}
    records = [create_record(model, scores=scores[model] + split_effects) for model in scores]
    table = ResultTable(records)
    assert get_marks(table) == {"best": "best", "stable": "tied", "noisy": "tied", "low": ""}


@pytest.mark.parametrize("sign", [1, -1])
def test_elimination_starts_from_the_worst_model_in_the_metrics_direction(sign):
    metrics = {"accuracy": {"higher_is_better": sign > 0, "unit": "", "source": None}}
    rng = np.random.default_rng(0)
    models = {"best": (80, 1), "near": (79.5, 1), "low": (75, 1), "noisy": (45, 15)}
    records = [
        create_record(m, scores=sign * rng.normal(*parameters, 10), metrics=metrics)
        for m, parameters in models.items()
    ]
    marks = get_marks(ResultTable(records))
    assert marks == {"best": "best", "near": "tied", "low": "", "noisy": ""}


@pytest.mark.parametrize("baseline", [None, "a"])
@pytest.mark.parametrize("datasets", ["x", "xy"])
@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        ([[80], [50]], "fewer than 3 runs or splits"),
        ([[80, 79], [50, 49.5]], "fewer than 3 runs or splits"),
        ([[80.1, 70.2, 75.3], [50.1, 40.2, 45.3]], "the gaps are the same in every run"),
        ([[80, 79, 81, 78], [50, 49.5, 52]], "scores cover different runs"),
    ],
)
def test_untested_table_has_no_marks_and_shows_the_reason(
    scores, reason, datasets, baseline, tmp_path
):
    records = [create_record(m, d, s) for m, s in zip("ab", scores, strict=True) for d in datasets]
    outputs = render_outputs(records, tmp_path, baseline)
    assert len(outputs) == 5
    for name, text in outputs.items():
        assert not TEST_CITATION.search(text), name
        assert reason in text, name
    for row in json.loads(outputs["table.json"])["results"]:
        assert (row["reference"], row["p"], row["margin"]) == (None, None, None)


def test_a_tested_table_names_its_test_and_its_margin(tmp_path):
    outputs = render_outputs(create_record_grid(4, 1), tmp_path)
    rows = json.loads(outputs.pop("table.json"))["results"]
    best = max(rows, key=lambda row: row["mean"])
    for row in rows:
        if row is not best:
            assert (row["p"] < 0.05) == (best["mean"] - row["mean"] > row["margin"])
    assert all("Tukey" in text and "No significance" not in text for text in outputs.values())
    for name in ("README.md", "index.html", "terminal"):
        assert f"data-0 {best['margin']:.3g}" in outputs[name]


def test_legend_names_the_test_and_the_untested_datasets():
    extra_records = [
        create_failed_record("mlp", "hard"),
        create_record("model-1", "hard"),
        create_record("model-2", "hard"),
    ]
    assert format_legend(ResultTable([*create_record_grid(3, 1), *extra_records], "mlp")) == (
        "▲ better than mlp, ▼ worse, ≈ not shown to differ (step-down Bonferroni-corrected "
        "t-tests adjusted for unequal variances, p < 0.05). No significance test was run on hard: "
        "the baseline has no score."
    )


def test_the_legend_of_another_metric_does_not_cite_the_main_metrics_test():
    table = ResultTable(create_record_grid(2, 1))
    assert "paired t-test" in format_legend(table)
    assert format_legend(table, "macro-f1") == ""


def test_one_model_has_no_legend():
    assert format_legend(ResultTable(create_record_grid(1, 2))) == ""


def test_the_rank_diagram_has_bars_only_after_a_test():
    def count_bars(dataset_count):
        table = ResultTable(create_record_grid(6, dataset_count, run_count=1))
        scene = figures.create_critical_difference_diagram(table.ranking)
        return sum(line.role == "bar" for line in scene.lines)

    assert count_bars(3) == 0
    assert count_bars(14) == 1
