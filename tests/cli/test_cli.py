import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from hdsbench.cli import app
from helpers.built_ins import REGISTRY
from helpers.commands import COMMAND


def invoke_cli(command_line):
    return CliRunner().invoke(app, command_line.split())


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_does_not_import_heavy_libraries(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "hdsbench", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pandas", "numpy"}


def test_command_that_imports_torch_writes_nothing_to_stderr():
    result = subprocess.run([*COMMAND, "list"], capture_output=True, text=True)
    assert result.returncode == 0
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("--models gnc", "Did you mean 'gcn'"),
        ("--datasets texs", "Did you mean 'texas'"),
        ("--models ,", "at least one model"),
        ("--modles gcn", "--models"),
        ("--splits randum", "Did you mean 'random'"),
        ("--device cpo", "Did you mean 'cpu'"),
        ("--device cuda:99", "cuda:99"),
        ("--set gcn.hiden=3", "Did you mean 'hidden'"),
        ("--set gcn.hidden", "MODEL.SETTING=VALUE"),
        ("--models gcn --set hidden=3", "gcn.hidden"),
        ("--models gcn --set gat.hidden=3", "not among --models"),
        ("--set gcn.hidden=3 --set gcn.hidden=4", "given twice, as 3 and 4"),
        ("--runs 0", "from 1 to 1,000"),
        ("--epochs 1000000", "100,000"),
        ("--timeout -1", "above 0"),
        ("--memory-limit 24", "24GB"),
        ("--memory-limit 1,5GB", "24GB"),
        ("--plugin absent.py", "no such Python file"),
        ("--data-dir absent", "not a directory"),
    ],
)
def test_usage_error_creates_no_leaderboard(arguments, hint, tmp_path):
    result = invoke_cli(f"run --out {tmp_path / 'leaderboard'} {arguments}")
    assert result.exit_code == 2
    assert hint in result.output
    assert not (tmp_path / "leaderboard").exists()


def test_list_shows_everything_registered():
    words = invoke_cli("list").output.replace(",", " ").split()
    for catalog in (REGISTRY.models, REGISTRY.datasets, REGISTRY.metrics):
        assert all(item.name in words for item in catalog.items)
    assert {"webkb", "hidden=16", "pyg:CLASS", "GraphSAGE"} <= set(words)
    assert words.count("optimizer=adam") == 1
    assert all(
        "=" in words[index + 1]
        for index in range(len(words))
        if words[index - 1 : index + 1] == ["On", "graphs:"]
    )


def test_describe_prints_dataset_statistics():
    statistics = json.loads(invoke_cli("describe KARATE --json").stdout)
    sizes = [statistics[name] for name in ("graphs", "nodes", "edges", "features", "classes")]
    assert sizes == [1, 34, 78, 34, 2]
    assert "17 / 17" in invoke_cli("describe karate").output
    assert invoke_cli("describe karat").exit_code == 2
