"""A stored result is reused only if the modules and files that its pair accessed are unchanged."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdsbench
from hdsbench.introspection.file_access import Accesses
from hdsbench.introspection.library_versions import list_library_versions
from hdsbench.results.store import Store
from hdsbench.runner.dependencies import DependencyResolver
from hdsbench.runner.tuning.final_evaluation import FinalEvaluation

# A constant prediction scores its class's fraction of the nodes.
DATA = hdsbench.NodeData(None, [], [0] * 25 + [1] * 15 + [2] * 10)
ACCURACY_OF_CLASS = [50, 30, 20]
PLUGIN = """
import functools, importlib, pathlib, time, numpy, torch, hdsbench

DIRECTORY = pathlib.Path(__file__).parent
ON_IMPORT = int((DIRECTORY / "on_import.txt").read_text())

@hdsbench.precomputed
def read_slowly(graph):
    time.sleep(0.1)
    return int((DIRECTORY / "shared.txt").read_text())

def read_optional(graph):
    try:
        return int((DIRECTORY / "optional.txt").read_text())
    except FileNotFoundError:
        return 0

def import_optional(graph):
    try:
        from optional_library import PREDICTED_CLASS
    except ImportError:
        return 0
    return PREDICTED_CLASS

def hang_on_zero(graph):
    predicted_class = int((DIRECTORY / "hang.txt").read_text())
    time.sleep(0 if predicted_class else 600)
    return predicted_class

def use_scratch_file(graph):
    (DIRECTORY / "scratch.txt").write_text(str(time.time()))
    return int(float((DIRECTORY / "scratch.txt").read_text()) < 0)

class Constant:
    def __init__(self, get_class, in_features, out_features, unused=0):
        self.get_class = get_class
    def fit(self, graph, supervision):
        self.predicted_class = self.get_class(graph)
    def predict(self, graph, nodes):
        return torch.eye(3)[[self.predicted_class] * len(nodes)]

SOURCES = {
    "in-fit": lambda graph: int(numpy.loadtxt(DIRECTORY / "in_fit.txt")),
    "relative": lambda graph: int(open("relative.txt").read()),
    "dynamic": lambda graph: importlib.import_module("dynamic" + "_helper").PREDICTED_CLASS,
    "library": lambda graph: importlib.import_module("some" + "_library").PREDICTED_CLASS,
    "listing": lambda graph: len(list((DIRECTORY / "listed").iterdir())),
    "optional": read_optional,
    "optional-library": import_optional,
    "cache-writer": read_slowly,
    "cache-reader": read_slowly,
    "hangs": hang_on_zero,
}

@hdsbench.hookimpl
def register_models():
    others = {"on-import": lambda graph: ON_IMPORT, "scratch": use_scratch_file}
    return [
        hdsbench.Model(
            name,
            functools.partial(Constant, source),
            groups="readers" if name in SOURCES else (),
            space={"unused": [0, 1, 2]},
        )
        for name, source in (SOURCES | others).items()
    ]
"""
METRIC_PLUGIN = """
import pathlib, hdsbench

def read_score(labels, probabilities):
    return float(pathlib.Path(__file__).with_name("score.txt").read_text())

@hdsbench.hookimpl
def register_metrics():
    return [hdsbench.Metric("from-file", read_score)]
"""


def write_inputs(root, predicted_class):
    plugin, library = root / "plugin", root / "site-packages"
    for name in ("in_fit", "shared", "hang"):
        (plugin / f"{name}.txt").write_text(str(predicted_class))
    (root / "relative.txt").write_text(str(predicted_class))
    # The padding changes the size, which Python compares with its bytecode cache.
    code = f"PREDICTED_CLASS = {predicted_class}{' ' * predicted_class}"
    (plugin / "dynamic_helper.py").write_text(code)
    for directory in (library, plugin / "listed"):
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
    (metadata := library / f"some_library-{predicted_class}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: some-library\nVersion: {predicted_class}\n")
    (metadata / "RECORD").write_text("some_library.py,,\n")
    (library / "some_library.py").write_text(code)
    (plugin / "optional.txt").unlink(missing_ok=True)
    if predicted_class:
        (optional := library / "optional_library-1.dist-info").mkdir()
        (optional / "METADATA").write_text("Name: optional-library\nVersion: 1\n")
        (optional / "RECORD").write_text("optional_library.py,,\n")
        (library / "optional_library.py").write_text(code)
        (plugin / "optional.txt").write_text(str(predicted_class))
        (plugin / "listed" / "entry").touch()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A function that runs models and returns their records by name."""
    (tmp_path / "plugin").mkdir()
    (tmp_path / "plugin" / "plugin.py").write_text(PLUGIN)
    (tmp_path / "plugin" / "on_import.txt").write_text("0")
    write_inputs(tmp_path, 0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")

    def run_models(models, plugins="plugin/plugin.py", **options):
        options |= {"runs": 1, "epochs": 2, "device": "cpu", "quiet": True, "out": "leaderboard"}
        table = hdsbench.run(models, DATA, plugins=plugins, **options)
        stored = Store(tmp_path / "leaderboard").records
        return {row.model: stored[row.key] for row in table.itertuples()}

    return run_models


def get_outcomes(records):
    return {
        name: record.status if record.failure else record.runs[0].test["accuracy"]
        for name, record in records.items()
    }


def get_creation_times(records):
    return {name: record.created_at for name, record in records.items()}


def test_changed_dependency_recomputes_pair_and_revert_restores_result(run, tmp_path):
    models = "readers,scratch,mlp"
    original = run(models, timeout=4)
    readers = original.keys() - {"scratch", "mlp"}
    expected = dict.fromkeys(readers, ACCURACY_OF_CLASS[0]) | {"hangs": "timeout"}
    assert {name: get_outcomes(original)[name] for name in readers} == expected
    assert original["mlp"].dependencies.files == {}

    write_inputs(tmp_path, 1)
    changed = run(models, timeout=4)
    expected = dict.fromkeys(readers, ACCURACY_OF_CLASS[1])
    assert {name: get_outcomes(changed)[name] for name in readers} == expected
    for name in ("scratch", "mlp"):
        assert changed[name].created_at == original[name].created_at

    write_inputs(tmp_path, 0)
    assert get_creation_times(run(models, timeout=4)) == get_creation_times(original)
    keys = pd.read_csv("leaderboard/results.csv", dtype=str).key
    assert set(keys) == {record.key for record in original.values()}


def test_copied_plugin_is_checked_against_the_copied_files(run, tmp_path):
    original = run("on-import")
    assert list(original["on-import"].dependencies.files) == ["{plugin.py}/on_import.txt"]
    shutil.copytree("plugin", "copy")
    assert get_creation_times(run("on-import", "copy/plugin.py")) == get_creation_times(original)
    Path("copy/on_import.txt").write_text("2")
    assert get_outcomes(run("on-import", "copy/plugin.py")) == {"on-import": ACCURACY_OF_CLASS[2]}


def test_file_read_by_metric_is_a_dependency_of_every_model(run):
    Path("metric.py").write_text(METRIC_PLUGIN)
    for score in (1, 2):
        Path("score.txt").write_text(str(score))
        assert run("mlp", "metric.py")["mlp"].runs[0].test["from-file"] == score


def test_interrupted_search_restarts_after_a_dependency_change(run, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise InterruptedError

    with monkeypatch.context() as patch:
        patch.setattr(FinalEvaluation, "create_job_group", interrupt)
        with pytest.raises(InterruptedError):
            run("in-fit", tune=2, metric="accuracy")
    write_inputs(tmp_path, 1)
    trials = run("in-fit", tune=2, metric="accuracy")["in-fit"].trials
    assert [list(trial.val.values()) for trial in trials] == [[ACCURACY_OF_CLASS[1]]] * 2


def test_library_versions_are_those_of_the_imported_modules():
    versions = list_library_versions()
    assert versions["numpy"] == np.__version__
    assert versions["sklearn"] == pytest.importorskip("sklearn").__version__
    assert not any(name.startswith("hdsbench") for name in versions)


SEGMENTS = st.lists(st.sampled_from(["a", "b", "{plugin.py}", "c d"]), min_size=1, max_size=4)


@given(SEGMENTS, SEGMENTS, st.booleans())
def test_stored_path_round_trips(directory, file, is_absolute):
    resolver = DependencyResolver({}, {"{plugin.py}": Path("/", *directory)})
    path = str(Path("/" if is_absolute else "", *file))
    (restored,) = resolver.to_accesses(resolver.to_dependencies(Accesses(files={path: "0"}))).files
    assert Path(restored).resolve() == Path(path).resolve()
