"""Installs the project into a new virtual environment, and runs it outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest

from helpers.built_ins import GRAPH_MODELS, NODE_MODELS
from helpers.commands import ROOT

pytestmark = pytest.mark.install


def run_process(*arguments, cwd=None):
    result = subprocess.run(arguments, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True)
    return result.stdout


def build_wheel(directory):
    run_process(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", directory, ROOT)
    return next(directory.glob("*.whl"))


def get_git_url(directory):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs git and a clone")
    return f"git+{ROOT.as_uri()}"


def create_environment(directory, *packages):
    """Install `packages` in a new venv, and return its bin and site-packages directories."""
    venv.create(directory / "env", with_pip=True)
    bin_directory = directory / "env/bin"
    site_packages = next((directory / "env").glob("lib/*/site-packages"))
    run_process(bin_directory / "pip", "install", "--no-deps", *packages)
    # Reuses this environment's dependencies. Its editable hdsbench is not visible, because .pth
    # files in a directory that a .pth file adds are not processed.
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return bin_directory, site_packages


@pytest.mark.parametrize(
    ("get_requirement", "options", "expected_statuses"),
    [
        (
            build_wheel,
            ["--datasets", "karate,synthetic-graphs"],
            {"ok": len(NODE_MODELS + GRAPH_MODELS)},
        ),
        (get_git_url, ["--models", "gcn,gs-svm"], {"ok": 2 * 5}),
    ],
    ids=["wheel", "git URL"],
)
def test_installed_package_runs(get_requirement, options, expected_statuses, tmp_path):
    bin_directory, site_packages = create_environment(tmp_path, get_requirement(tmp_path))

    run_process(
        bin_directory / "hdsbench", "run", *options, "--runs", "2", "--epochs", "3", cwd=tmp_path
    )

    results = pd.read_csv(tmp_path / "leaderboard" / "local" / "results.csv")
    assert results.status.value_counts().to_dict() == expected_statuses
    code = "import hdsbench_datasets; print(hdsbench_datasets.__file__)"
    module_path = run_process(bin_directory / "python", "-c", code, cwd=tmp_path)
    assert Path(module_path).is_relative_to(site_packages)
    assert not (site_packages / "plugins").exists()
    assert (site_packages / "hdsbench/py.typed").exists()


def test_scaffold_and_example_plugins_install_pass_tests_and_are_in_all(tmp_path):
    bin_directory, _ = create_environment(tmp_path, build_wheel(tmp_path))
    run_process(bin_directory / "hdsbench", "new", "my-net", cwd=tmp_path)
    shutil.copytree(ROOT / "plugins/example", tmp_path / "example")
    run_process(bin_directory / "pip", "install", "./my-net", "./example", cwd=tmp_path)

    pytest_command = [bin_directory / "python", "-m", "pytest"]
    arguments = ["--import-mode=importlib", "my-net/tests", "example"]
    assert "2 passed" in run_process(*pytest_command, *arguments, cwd=tmp_path)
    gate_command = [*pytest_command, "my-net/regression"]
    assert "2 passed" in run_process(*gate_command, "--renew", cwd=tmp_path)
    assert "1 passed" in run_process(*gate_command, "-k", "accuracy", cwd=tmp_path)
    assert next(tmp_path.glob("*.whl")).as_uri() in (tmp_path / "my-net/tox.ini").read_text()
    options = ["--datasets", "synthetic-villages", "--runs", "1", "--epochs", "3"]
    run_process(bin_directory / "hdsbench", "run", "--models", "all", *options, cwd=tmp_path)

    results = pd.read_csv(tmp_path / "leaderboard/local/results.csv", index_col="model")
    plugin_rows = results.loc[["my-net", "hops"]]
    assert set(plugin_rows.status) == {"ok"}
    assert set(plugin_rows.metric) == {"worst-recall"}
