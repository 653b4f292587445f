"""Models on one dataset share slow precomputations, and each is charged their full cost."""

import os
from collections import Counter
from pathlib import Path

import pytest

import hdsbench

PLUGIN = """
import functools, os, pathlib, time, torch, hdsbench

def record_call(name):
    time.sleep(0.1)
    pathlib.Path(__file__).with_name("calls").joinpath(f"{name} {os.getpid()}").touch()

@hdsbench.precomputed
def compute_inner(graph):
    record_call("inner")
    return graph.propagate(graph.features @ torch.eye(graph.x.shape[1]))

@hdsbench.precomputed
def compute_outer(graph, factor=2):
    record_call("outer")
    scratch = torch.ones(25_000_000)
    return compute_inner(graph) * factor * scratch[0]

@hdsbench.precomputed
def sample_noise(graph):
    record_call("noise")
    return torch.randn_like(graph.x)

@hdsbench.precomputed
def add_noise(graph):
    record_call("noisy")
    return graph.x + sample_noise(graph)

@hdsbench.precomputed
def create_unpicklable(graph):
    record_call("unpicklable")
    return lambda: graph.x

def create_closure(factor):
    @hdsbench.precomputed
    def scale_features(graph):
        record_call("closure")
        return graph.x * factor
    return scale_features

@functools.cache
def create_local_function(factor):
    @hdsbench.precomputed
    def scale_features(graph, factor=factor):
        record_call("local")
        return graph.x * factor
    return scale_features

class Net(torch.nn.Linear):
    def __init__(self, features, in_features, out_features):
        super().__init__(in_features, out_features)
        self.features = features

    def forward(self, graph):
        return super().forward(self.features(graph))

def truncate_cache_and_compute(graph):
    for path in pathlib.Path(os.environ["HDSBENCH_CACHE"]).glob("precomputed-*/*/*"):
        if not path.suffix:
            os.truncate(path, path.stat().st_size // 2)
    return compute_outer(graph)

def compute_and_mutate(graph):
    return compute_outer(graph).zero_()

FEATURES = {
    "inner-first": lambda graph: 0 * compute_inner(graph) + compute_outer(graph),
    "outer": compute_outer,
    "normalised": compute_outer,
    "tripled": lambda graph: compute_outer(graph, 3),
    "noisy-1": lambda graph: sample_noise(graph) + add_noise(graph),
    "noisy-2": add_noise,
    "unpicklable-1": lambda graph: create_unpicklable(graph)(),
    "unpicklable-2": lambda graph: create_unpicklable(graph)(),
    "closure-1": create_closure(1),
    "closure-2": create_closure(2),
    "local-1": lambda graph: create_local_function(1)(graph),
    "local-2": lambda graph: create_local_function(2)(graph),
    "both": lambda graph: compute_outer(graph) + 0 * compute_outer(graph, 3),
}

@hdsbench.hookimpl
def register_models():
    return [
        hdsbench.Model("truncates", functools.partial(Net, truncate_cache_and_compute)),
        hdsbench.Model("mutates", functools.partial(Net, compute_and_mutate)),
    ] + [
        hdsbench.Model(
            name,
            functools.partial(Net, features),
            groups=["read-only"],
            defaults={"row_normalize": name == "normalised"},
        )
        for name, features in FEATURES.items()
    ]
"""


@pytest.fixture
def run_models(tmp_path, monkeypatch):
    """A function that returns the results, and how many workers computed each function."""
    monkeypatch.setattr("hdsbench.executors.device_scheduler.PROFILE_PREEMPTION_SECONDS", 600)
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "calls").mkdir()

    def run_models(models, datasets="synthetic-homophilous", **options):
        options |= {"runs": 2, "epochs": 5, "device": "cpu", "quiet": True, "force": True}
        table = hdsbench.run(
            models, datasets, plugins=tmp_path / "plugin.py", out=tmp_path / "out", **options
        )
        calls = list((tmp_path / "calls").iterdir())
        for path in calls:
            path.unlink()
        return table.set_index("model"), Counter(path.name.split()[0] for path in calls)

    return run_models


def test_only_deterministic_importable_precomputations_are_shared(run_models):
    table, worker_counts = run_models("read-only")
    assert set(table.status) == {"ok"}
    # Normalised features are another graph, and a factor of 3 is another argument.
    assert worker_counts == {
        "inner": 2,
        "outer": 3,
        "noise": 2,
        "noisy": 2,
        "unpicklable": 2,
        "closure": 2,
        "local": 2,
    }
    assert not list(Path(os.environ["HDSBENCH_CACHE"]).glob("precomputed-*"))


def test_cache_hit_changes_neither_scores_nor_costs(run_models):
    uncached = run_models("outer")[0].loc["outer"]
    table, worker_counts = run_models(
        "inner-first,outer", "synthetic-heterophilous,synthetic-homophilous"
    )
    cached = table.iloc[-1]
    assert worker_counts == {"inner": 2, "outer": 2}
    assert cached["mean"] == uncached["mean"]
    assert cached.features == uncached.features
    assert cached.precompute_ms >= 200
    assert cached.peak_memory_mb == pytest.approx(uncached.peak_memory_mb, rel=0.05)


def test_writer_affects_neither_the_value_nor_the_peak_of_a_reader(run_models):
    uncached = run_models("outer,tripled")[0]
    table = run_models("mutates,outer")[0]
    assert table.val_mean["outer"] == uncached.val_mean["outer"]
    assert "changes the result of compute_outer() in place" in table.reason["mutates"]
    peak = run_models("both,tripled")[0].peak_memory_mb["tripled"]
    assert peak == pytest.approx(uncached.peak_memory_mb["tripled"], rel=0.05)


def test_truncated_entry_is_recomputed(run_models):
    table, worker_counts = run_models("outer,truncates")
    assert table.val_mean["truncates"] == table.val_mean["outer"]
    assert worker_counts["outer"] == 2


def test_stale_cache_directory_is_removed(run_models):
    stale, recent = (Path(os.environ["HDSBENCH_CACHE"], f"precomputed-{name}") for name in "ab")
    stale.mkdir()
    recent.mkdir()
    os.utime(stale, (0, 0))
    run_models("outer")
    assert not stale.exists()
    assert recent.exists()
    recent.rmdir()


def test_unwritable_cache_directory_only_disables_sharing(run_models, tmp_path, monkeypatch):
    monkeypatch.setenv("HDSBENCH_CACHE", str(tmp_path / "plugin.py"))
    table, worker_counts = run_models("inner-first,outer")
    assert set(table.status) == {"ok"}
    assert worker_counts["outer"] == 2
