"""The examples in the docs run as written, and the links resolve."""

import re
import subprocess
import sys
import tomllib

import pandas as pd
import pytest
import torch

import hdsbench
from hdsbench.data.user.schema import Schema
from helpers.commands import ROOT, run_command
from helpers.graph_factories import create_small_data

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def read_named_code_blocks(page, language):
    """Return (file name, code) for each block that follows a file name and a colon."""
    return re.findall(rf"`([\w/.]+)`:\n\n```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


EXAMPLES = [
    code
    for page in PAGES
    if page.name != "tutorial.md"
    for code in read_code_blocks(page, "python")
]


def find_example(substring):
    (code,) = [code for code in EXAMPLES if substring in code]
    return code


def test_plugin_examples_run(tmp_path):
    options = []
    for index, code in enumerate(code for code in EXAMPLES if "hookimpl" in code):
        (tmp_path / f"example_{index}.py").write_text(code)
        options += ["--plugin", f"example_{index}.py"]
    models = "sage,skip,my-sgc,regularised,label-propagation"
    options += ["--models", models, "--datasets", "synthetic-caves", "--runs", "2"]

    result = run_command("run", *options, "--epochs", "100", "--device", "cpu", cwd=tmp_path)

    assert result.returncode == 0
    (line,) = (line for line in result.stderr.splitlines() if "Plugin" in line)
    assert line.endswith("replaces the built-in model label-propagation.")
    results = pd.read_csv(tmp_path / "leaderboard/local/results.csv")
    assert results.engine.tolist() == ["stacked"] * 4 + ["fitted"]
    assert set(results.metric) == {"macro-f1"}
    assert results["mean"].min() > 80
    assert results["test_log-loss"].min() > 0


@pytest.mark.parametrize(
    ("substring", "row_count"),
    [('"gcn.hidden": 64', 2), ("class OneLayer", 4), ("class TwoLayer", 3)],
)
def test_script_examples_run_without_main_guard(substring, row_count, tmp_path):
    (tmp_path / "script.py").write_text(find_example(substring))
    result = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout.count(" ok ") == row_count


def test_csv_example_runs(tmp_path):
    (tmp_path / "friends").mkdir()
    for name, text in read_named_code_blocks(DOCS / "custom-data.md", "csv"):
        (tmp_path / name).write_text(text)
    options = ["--models", "gcn", "--runs", "1", "--save-predictions"]
    result = run_command("run", "--datasets", "./friends", *options, cwd=tmp_path)
    assert "friends: 7 nodes, 6 edges with weights, 3 features, 2 classes" in result.stderr
    predictions_path = result.stdout.rpartition("Predictions: ")[2].strip()
    predictions = pd.read_csv(predictions_path, index_col="id")
    assert predictions.predicted["gus"] in ("chess", "rowing")


def test_tutorial_matches_example_plugin():
    directory = ROOT / "plugins/example"
    expected = {
        str(path.relative_to(directory)): path.read_text("utf-8")
        for path in directory.glob("hdsbench_example/*.py")
    }
    # dict() keeps the last version of each file.
    assert dict(read_named_code_blocks(DOCS / "tutorial.md", "python")) == expected


def test_tutorial_models_differ_only_in_engine():
    model_classes = []
    for name, code in read_named_code_blocks(DOCS / "tutorial.md", "python"):
        if name.endswith("model.py"):
            namespace = {"__name__": "tutorial"}
            exec(code, namespace)
            model_classes.append(namespace["Hops"])

    pyg_check, native_check = (
        hdsbench.check(hdsbench.Model("hops", model_class, tasks="node"))[-1]
        for model_class in model_classes
    )
    assert native_check.explanation.startswith("stacked+captured")
    assert pyg_check.explanation == f"{native_check.explanation}\nSpecialised to the graph."

    pyg_model, native_model = (model_class(12, 3).eval() for model_class in model_classes)
    # hdsbench.nn.Linear stores the transpose of torch.nn.Linear's weight.
    native_model.load_state_dict(
        {name: weight.t() for name, weight in pyg_model.state_dict().items()}
    )
    graph = hdsbench.Graph.from_data(create_small_data())
    torch.testing.assert_close(pyg_model(graph), native_model(graph))


def test_transformer_example_runs(capsys):
    exec(find_example("ScatteringMoments"), {})
    assert capsys.readouterr().out == "[1 0]\n"


def test_networkx_example_runs(capsys):
    exec(find_example("read_graph"), {})
    expected = "nodes=34, edges=78, features=0, classes=2) ['Mr. Hi', 'Officer']"
    assert expected in capsys.readouterr().out


def test_schema_example_has_every_key():
    (text,) = read_code_blocks(DOCS / "custom-data.md", "toml")
    assert Schema.from_values(tomllib.loads(text)).model_fields_set == set(Schema.model_fields)


def test_study_example_runs(tmp_path):
    plugin = tmp_path / "width.py"
    plugin.write_text(find_example("register_studies"))
    table = hdsbench.study("width", plugins=plugin, out=tmp_path, runs=2, epochs=5, quiet=True)
    assert table.value.tolist() == [4, 16]
    assert (tmp_path / "width.png").stat().st_size > 1000


def read_prose(page):
    """Return the page without its code blocks, whose comments would look like headings."""
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def find_relative_links(page):
    """Return (target path, anchor) for each link. The anchor may be empty."""
    links = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", read_prose(page))
    return [((page.parent / path if path else page).resolve(), anchor) for path, anchor in links]


def find_anchors(page):
    """Return the anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken_links = [
        f"{target.name}#{anchor}"
        for target, anchor in find_relative_links(page)
        if not target.exists() or (anchor and anchor not in find_anchors(target))
    ]
    assert broken_links == []


def test_readme_links_to_every_page():
    targets = {target for target, _ in find_relative_links(ROOT / "README.md")}
    assert {page.resolve() for page in DOCS.glob("*.md")} <= targets


def test_every_figure_is_used():
    targets = {target for page in PAGES for target, _ in find_relative_links(page)}
    figures = {target for target in targets if target.suffix == ".png"}
    assert figures == {figure.resolve() for figure in DOCS.glob("figures/*")}
