"""`hdsbench report` and `hdsbench view`."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from http.client import HTTPConnection
from xml.etree import ElementTree

import pytest

import hdsbench
from hdsbench.report.latex import escape_latex
from hdsbench.report.record_details import format_commands
from hdsbench.results.store import Store
from helpers.commands import COMMAND, ROOT, run_command
from helpers.record_factories import (
    FORMAT_1_LEADERBOARD,
    create_failure_records,
    create_leaderboard,
    create_record,
    create_record_grid,
)


@pytest.fixture(scope="module")
def export_directory(tmp_path_factory):
    """The exports of `hdsbench report`, which must not import torch."""
    directory = tmp_path_factory.mktemp("leaderboard")
    create_leaderboard(directory, create_failure_records())
    code = "import sys, hdsbench.cli as cli; cli.app(standalone_mode=False)"
    code += "; sys.exit('torch' in sys.modules)"
    command = [sys.executable, "-c", code, "report", directory, "--baseline", "MLP"]
    subprocess.run(command, check=True)
    return next(directory.glob("exports/*"))


def test_json_contains_ranks_and_tests(export_directory):
    table = json.loads((export_directory / "table.json").read_text("utf-8"))
    assert table["baseline"] == "mlp"
    assert next(iter(table["mean_ranks"])) == "model-2"
    (row,) = (r for r in table["results"] if (r["row"], r["column"]) == ("model-2", "data-0"))
    assert len(row["scores"]) == 10
    assert row["reference"] == "mlp"
    assert row["p"] < 0.05


def test_figures_are_exported_as_svg_and_pdf(export_directory):
    names = {path.stem for path in export_directory.glob("*.svg")}
    assert {"critical-difference", "homophily", "data-0-time", "data-0-memory"} <= names
    for name in names:
        assert (export_directory / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    svg = ElementTree.parse(export_directory / "data-0-time.svg")
    assert "model-2" in svg.getroot().itertext()


def test_latex_has_the_best_in_bold_and_compiles(export_directory, tmp_path):
    text = (export_directory / "table.tex").read_text("utf-8")
    assert all(part in text for part in (r"\toprule", "& OOM ", r"\textbf{"))
    assert r"\input" not in text
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    text += escape_latex("".join(map(chr, range(0x250))))
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}{text}\end{{document}}", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True)


def test_merging_leaves_the_inputs_unchanged(tmp_path):
    other_data_record = create_record("b", dataset_info={"fingerprint": "f" * 16})
    original_files = create_leaderboard(tmp_path / "one", [shared_record := create_record("a")])
    create_leaderboard(
        tmp_path / "two",
        [
            shared_record,
            create_record("b"),
            other_data_record,
            create_record("b", protocol={"seed": 1}),
        ],
    )
    directories = [tmp_path / "one", tmp_path / "two"]
    _, *paths = hdsbench.make_report(directories, out=tmp_path / "both", formats="json")
    tables = [json.loads(path.read_text("utf-8")) for path in paths]
    assert [len(table["results"]) for table in tables] == [3, 1]
    assert len({row["column"] for row in tables[0]["results"]}) == 2
    assert create_leaderboard(tmp_path / "one", []) == original_files


def test_selection_recomputes_the_ranks(tmp_path):
    create_leaderboard(tmp_path / "all", create_record_grid(4, 3))
    options = {"models": "MLP, model-3", "datasets": ["data-0", "data-2"], "formats": "json"}
    _, path = hdsbench.make_report(tmp_path / "all", out=tmp_path / "few", **options)
    assert json.loads(path.read_text("utf-8"))["mean_ranks"] == {"model-3": 1, "mlp": 2}


@pytest.mark.parametrize(
    ("requested", "expected"), [("My_Net", "my-net"), ("a_b", "a_b"), ("A-B", "a-b")]
)
def test_name_matching_folds_underscores_but_prefers_the_exact_name(requested, expected, tmp_path):
    create_leaderboard(tmp_path / "all", [create_record(name) for name in ("my-net", "a-b", "a_b")])
    output_directory = tmp_path / "selected"
    hdsbench.make_report(tmp_path / "all", out=output_directory, models=requested, formats="none")
    assert [record.model.name for record in Store(output_directory).records.values()] == [expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "gnc"}, "Did you mean 'gcn'"),
        ({"models": "gcn"}, "--out"),
        ({"formats": "png"}, "Valid: json, tex"),
    ],
)
def test_invalid_options_raise_usage_error(options, message, tmp_path):
    create_leaderboard(tmp_path, [create_record()])
    with pytest.raises(hdsbench.UsageError, match=message):
        hdsbench.make_report(tmp_path, **options)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[:200], "JSONDecodeError"),
        (lambda text: "[]", "not a record"),
        (lambda text: text.replace('"format":1', '"format":2'), "upgrade hdsbench"),
        (lambda text: text.replace('"accuracy":80.0', '"accuracy":NaN'), "missing or invalid"),
        (lambda text: re.sub('"key":"', '"key":"../../', text), "ValidationError"),
    ],
)
def test_corrupt_record_is_reported_and_skipped(corrupt, message, tmp_path):
    create_leaderboard(tmp_path, [create_record("good"), create_record("bad")])
    (path,) = tmp_path.glob("records/*.bad.*")
    path.write_text(corrupt(path.read_text()))
    with pytest.warns(UserWarning, match=f"{path.name}.*{message}"):
        (page,) = hdsbench.make_report(tmp_path, formats="none")
    assert all(text in page.read_text("utf-8") for text in (">good<", path.name))


@pytest.mark.parametrize(
    "leaderboard_directory",
    [FORMAT_1_LEADERBOARD, ROOT / "leaderboard/nodes", ROOT / "leaderboard/graphs"],
)
def test_all_records_of_stored_leaderboards_load(leaderboard_directory, tmp_path):
    hdsbench.make_report(leaderboard_directory, out=tmp_path, formats="json,tex")
    assert Store(tmp_path).records == Store(leaderboard_directory).records
    assert len(Store(tmp_path).records) == len(list(leaderboard_directory.glob("records/*.json")))


def test_displayed_command_reproduces_the_record(tmp_path):
    options = {"runs": 2, "epochs": 3, "seed": 4, "splits": "random", "timeout": 90.5}
    options |= {"settings": {"sc-gcn.path_a": (1, 2)}, "memory_limit": "1.5GiB", "device": "cpu"}
    (key,) = hdsbench.run("sc-gcn", "karate", out=tmp_path, quiet=True, **options).key
    (command,) = format_commands(Store(tmp_path).records[key])
    assert "(stored)" in run_command(*shlex.split(command)[1:], "--out", tmp_path).stderr


def test_displayed_command_quotes_the_dataset_options():
    options = {"metric": "roc-auc", "label_column": "it's $(gone); now"}
    (command,) = format_commands(create_record(dataset_info={"options": options}))
    expected = ["--metric", "roc-auc", "--label-column", "it's $(gone); now"]
    assert shlex.split(command)[6:10] == expected
    assert "--metric" not in format_commands(create_record())[0]


def test_view_opens_a_browser_if_there_is_one(tmp_path):
    create_leaderboard(tmp_path, [create_record()])
    (tmp_path / "index.html").unlink()
    result = run_command("view", tmp_path, env=os.environ | {"BROWSER": "echo browser %s"})
    assert f"browser {(tmp_path / 'index.html').as_uri()}" in result.stdout
    assert (tmp_path / "index.html").exists()


def test_view_serves_only_the_page_on_loopback(tmp_path):
    page = create_leaderboard(tmp_path, [create_record()])["index.html"]
    command = [*COMMAND, "view", tmp_path, "--serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"http://127.0.0.1:(\d+)/", server.stdout.readline())[1])

            def send_request(path, **headers):
                connection = HTTPConnection("127.0.0.1", port)
                connection.request("GET", path, None, headers)
                return connection.getresponse()

            assert send_request("/").read().decode() == page
            assert send_request("/results.csv").status == 404
            assert send_request("/", Host="example.invalid").status == 403
        finally:
            server.kill()
