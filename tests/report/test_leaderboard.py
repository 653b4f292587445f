import html
import re
from io import StringIO

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from hdsbench import UsageError
from hdsbench.analysis.result_table import ResultTable, create_result_tables
from hdsbench.report import display_tables
from hdsbench.report.dataframes import create_results_frame, to_csv
from hdsbench.report.footnotes import create_footnotes
from hdsbench.report.leaderboard import open_leaderboard
from hdsbench.report.text import format_for_terminal
from helpers.record_factories import (
    MARKUP_INJECTION,
    OOM_FAILURE,
    create_failed_record,
    create_failure_records,
    create_leaderboard,
    create_record,
)

# The runs of `create_record` have 5 epochs, so with this protocol they are not flagged unconverged.
EARLY_STOPPED = {"epochs": 300}


def test_generated_files_show_scores_costs_and_failures(tmp_path):
    records = [create_record("a"), create_record("b", scores=[], failure=OOM_FAILURE)]
    files = create_leaderboard(tmp_path, records)
    results = pd.read_csv(StringIO(files["results.csv"])).set_index("model")
    assert results.loc["a", ["mean", "std", "runs"]].tolist() == pytest.approx([85, 50**0.5, 2])
    assert results.loc["b", ["status", "reason"]].tolist() == ["oom", OOM_FAILURE["reason"]]
    assert pd.isna(results.loc["b", "mean"])
    assert pd.read_csv(StringIO(files["runs.csv"])).test.tolist() == [80, 90]
    for name in ("README.md", "index.html"):
        for text in ("85.0 ± 7.1", "OOM", "Peak MB", OOM_FAILURE["reason"]):
            assert text in files[name]


@pytest.mark.parametrize(
    ("higher_is_better", "expected_styles"), [(True, ["", "best"]), (False, ["best", ""])]
)
def test_best_cell_follows_the_metric_direction(higher_is_better, expected_styles):
    metrics = {"accuracy": {"higher_is_better": higher_is_better, "unit": "", "source": None}}
    records = [
        create_record(name, scores=[score], metrics=metrics) for name, score in [("a", 1), ("b", 2)]
    ]
    table = ResultTable(
        [*records, create_record("c", scores=[], failure=OOM_FAILURE, metrics=metrics)]
    )
    styles = {
        name.text: cell.style for name, cell in display_tables.create_overview_table(table).rows
    }
    assert [styles[name] for name in "abc"] == [*expected_styles, "oom"]


def test_protocols_are_tables_data_versions_are_columns_and_variants_are_rows():
    full_table, quick_table = create_result_tables(
        [
            create_record(protocol={"epochs": 1}),
            create_record(dataset_info={"fingerprint": "aaaaaaaa"}),
            create_record(
                model_info={"variant": {"hidden": 64}}, dataset_info={"fingerprint": "bbbbbbbb"}
            ),
        ]
    )
    assert quick_table.models == ["gcn"]
    overview_table = display_tables.create_overview_table(full_table)
    assert overview_table.headings == ["Model", "karate (aaaaaa)", "karate (bbbbbb)"]
    assert sorted([cell.text for cell in row] for row in overview_table.rows) == [
        ["gcn", "85.0 ± 7.1", "not run"],
        ["gcn (hidden=64)", "not run", "85.0 ± 7.1"],
    ]


def test_tuned_and_untuned_are_never_in_one_table():
    tuned, untuned = create_result_tables(
        [create_record("a"), create_record("b", protocol={"trials": 30})]
    )
    assert tuned.models == ["b"]
    assert "30 tuning trials" in tuned.title
    assert untuned.models == ["a"]
    assert "untuned" in untuned.title


def test_scores_pool_across_hardware_and_costs_do_not():
    gpu_overrides = {"hardware": {"device": "cuda", "name": "A GPU"}}
    records = [
        create_record("a"),
        create_record("b"),
        create_failed_record("c"),
        create_record("a", scores=[99], **gpu_overrides),
    ]
    (table,) = create_result_tables(
        [*records, create_record("c", scores=[10], **gpu_overrides), create_record("d", "other")]
    )
    texts = {row[0].text: row[2].text for row in display_tables.create_overview_table(table).rows}
    assert [texts[name] for name in "abc"] == ["85.0 ± 7.1", "85.0 ± 7.1", "10.0"]
    cost_table = display_tables.create_cost_table(table, "epoch_ms", "A GPU")
    gpu_cells = {row[0].text: row[1] for row in cost_table.rows}
    assert gpu_cells["a"].record == records[-1]
    assert gpu_cells["b"].text == "other hardware"


def test_published_scores_are_shown_but_not_ranked():
    published = [{"model": "b", "mean": 99.5, "source": "Someone 2020", "protocol": "one split"}]
    table = ResultTable(
        [create_record("a"), create_record("b", scores=[70.0], published=published)]
    )
    assert table.ranking.mean_ranks == {"a": 1, "b": 2}
    (row,) = display_tables.create_published_table(table).rows
    texts = [cell.text for cell in row[1:]]
    assert texts == ["b", "Someone 2020", "one split", "99.5", "70.0", "-29.5"]


def test_a_development_set_is_marked():
    overrides = {"model_info": {"developed_on": ["x"]}, "protocol": EARLY_STOPPED}
    table = ResultTable([create_record(dataset=name, **overrides) for name in "xy"])
    (row,) = display_tables.create_overview_table(table).rows
    assert [cell.flags for cell in row[1:]] == ["‡", ""]
    assert create_footnotes(table) == ["‡ gcn was developed on x"]


def test_footnotes_report_failed_trials_and_mixed_code():
    trials = [{"settings": {}, "status": s, "reason": "why"} for s in ("ok", "oom", "error")]
    other = create_record(dataset="x", model_info={"source": "other"}, protocol=EARLY_STOPPED)
    table = ResultTable([create_record(trials=trials, protocol=EARLY_STOPPED), other])
    failed_trials_note, mixed_code_note = create_footnotes(table)
    assert failed_trials_note == "gcn on karate: 2 of 3 trials failed, the first with oom: why"
    assert mixed_code_note == "Different code made the cells of gcn"


def test_user_text_is_escaped(tmp_path):
    files = create_leaderboard(tmp_path, create_failure_records())
    assert "<img" not in files["index.html"]
    rendered = MarkdownIt().enable("table").render(files["README.md"])
    assert not re.search(r"<(img|em|a|code)\b|<h1>heading", rendered)
    assert f">{html.escape(MARKUP_INJECTION)}</td>" in rendered
    assert f"'{MARKUP_INJECTION}" in pd.read_csv(StringIO(files["results.csv"])).model.tolist()


def test_negative_numbers_are_not_escaped_in_csv():
    csv_text = to_csv(create_results_frame([create_record(scores=[-2])]))
    assert pd.read_csv(StringIO(csv_text))["mean"][0] == -2


def test_the_terminal_table_fits_80_columns_and_loses_no_dataset():
    names = [f"dataset-{letter}" for letter in "abcdefghijk"] + ["d" * 90]
    records = [create_record("m" * 70, name) for name in names]
    records.append(create_failed_record("b", names[0], reason="\x1b[2J long " * 30))
    text = format_for_terminal(ResultTable(records), 80)
    assert max(map(len, text.splitlines())) <= 80
    assert text.partition("Test scores")[0].count("85.0 ± 7.1") == 12
    assert "\x1b" not in text


@pytest.mark.parametrize("name", ["README.md", "index.html", "results.csv"])
def test_directory_with_foreign_files_is_rejected(tmp_path, name):
    (tmp_path / name).write_text("user content")
    with pytest.raises(UsageError, match=name):
        open_leaderboard(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user content"]
