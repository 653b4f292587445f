"""`hdsbench.run`, end to end."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import hdsbench
from hdsbench.messages import RunLabels
from hdsbench.results.store import Store
from helpers.built_ins import NODE_MODELS, list_gradient_models

FAST_OPTIONS = {"runs": 2, "epochs": 8, "device": "cpu", "quiet": True}
PLUGIN = """
import torch, hdsbench
from hdsbench_datasets.synthetic import sample_block_model

class Net(torch.nn.Linear):
    def __init__(self, in_features, out_features, gain=1.0):
        super().__init__(in_features, out_features)

    def forward(self, graph):
        return super().forward(graph.x) {code}

def load():
    base = sample_block_model(0.8)
    y = base.y.copy()
    y[60:] = (y[60:] + {shift}) % 3
    split = hdsbench.Split(range(30), range(30, 60), range(60, 90))
    return hdsbench.NodeData(base.x, base.edge_index, y, splits=[split])

@hdsbench.hookimpl
def register_models():
    return [hdsbench.Model("net", Net)]

@hdsbench.hookimpl
def register_datasets():
    return [hdsbench.Dataset("custom", load)]
"""


@pytest.fixture
def run_plugin(tmp_path):
    def run(models="net", code="", shift=0, **options):
        (tmp_path / "plugin.py").write_text(PLUGIN.format(code=code, shift=shift))
        paths = {"out": tmp_path / "leaderboard", "plugins": tmp_path / "plugin.py"}
        table = hdsbench.run(models, "custom", **FAST_OPTIONS | paths | options)
        return [Store(tmp_path / "leaderboard").records[key] for key in table.key]

    return run


@pytest.fixture(scope="module")
def karate_benchmark(tmp_path_factory):
    leaderboard = tmp_path_factory.mktemp("leaderboard")
    return leaderboard, hdsbench.run(NODE_MODELS, "karate", out=leaderboard, **FAST_OPTIONS)


def test_every_model_succeeds_and_csv_files_match_the_table(karate_benchmark):
    leaderboard, table = karate_benchmark
    assert table.model.tolist() == NODE_MODELS
    assert set(table.status) == {"ok"}
    assert (table[["fit_seconds", "inference_ms", "peak_memory_mb"]] > 0).all(axis=None)
    gcn = table.set_index("model").loc["gcn"]
    assert gcn.parameters == 34 * 16 + 16 * 2
    assert gcn.features == "sparse"
    assert gcn.engine == "stacked"
    assert json.loads(gcn.settings)["hidden"] == 16

    assert not any(record.dependencies.files for record in Store(leaderboard).records.values())

    by_model = pd.read_csv(leaderboard / "runs.csv").groupby("model", sort=False)
    for results in (table, pd.read_csv(leaderboard / "results.csv")):
        assert results.model.tolist() == NODE_MODELS
        np.testing.assert_allclose(results["mean"], by_model.test.mean())
        np.testing.assert_allclose(results["std"], by_model.test.std())
        np.testing.assert_allclose(results.val_mean, by_model.val.mean())


def test_reordered_models_are_cached_and_force_reproduces_results(karate_benchmark):
    leaderboard, _ = karate_benchmark
    before = Store(leaderboard).records
    models = ["GS-SVM", "hds-gat", "gcn"]
    hdsbench.run(models, "karate", out=leaderboard, **FAST_OPTIONS)
    assert Store(leaderboard).records == before

    table = hdsbench.run(models, "karate", out=leaderboard, force=True, **FAST_OPTIONS)
    after = Store(leaderboard).records
    for key in table.key:
        assert after[key].created_at > before[key].created_at
        assert after[key].runs == before[key].runs


def test_edited_code_is_recomputed_and_reverted_code_is_cached(run_plugin, tmp_path):
    (original,) = run_plugin()
    (edited,) = run_plugin(code="* 2")
    assert edited.runs != original.runs
    assert pd.read_csv(tmp_path / "leaderboard/results.csv").key.tolist() == [edited.key]
    (reverted,) = run_plugin()
    assert reverted.created_at == original.created_at
    assert pd.read_csv(tmp_path / "leaderboard/results.csv").key.tolist() == [original.key]


def test_failed_pair_is_retried(run_plugin, tmp_path):
    code = f"+ float(open({str(tmp_path / 'offset')!r}).read())"
    assert run_plugin(code=code)[0].status == "error"
    (tmp_path / "offset").write_text("0")
    assert run_plugin(code=code)[0].status == "ok"


def test_scrambled_test_labels_affect_only_test_scores(run_plugin):
    models = "gcn,hds-gcn,gs-svm"
    for original, scrambled in zip(run_plugin(models), run_plugin(models, shift=1), strict=True):
        assert original.key != scrambled.key
        for before, after in zip(original.runs, scrambled.runs, strict=True):
            assert before.test != after.test
            assert before.model_dump(exclude={"test"}) == after.model_dump(exclude={"test"})


def test_run_labels_exclude_test_labels():
    split, y = hdsbench.Split([0, 1], [2], [3, 4]), np.array([10, 11, 12, 13, 14])
    sent = np.hstack(RunLabels.from_split(0, split, y))
    assert set(sent) & set(y) == {10, 11, 12}


@pytest.mark.parametrize(
    "change",
    [
        {"settings": {"ALL.Hidden": 8}},
        {"seed": 1},
        {"patience": 2},
        {"min_epochs": 0},
        {"splits": "random"},
        {"memory_limit": "1GB"},
    ],
    ids=str,
)
def test_changed_option_misses_the_cache(karate_benchmark, change, monkeypatch):
    leaderboard, _ = karate_benchmark

    def interrupt(self, group):
        raise InterruptedError

    monkeypatch.setattr("hdsbench.executors.local.LocalExecutor.submit", interrupt)
    hdsbench.run("gcn", "karate", out=leaderboard, settings={"gcn.hidden": "16"}, **FAST_OPTIONS)
    with pytest.raises(InterruptedError):
        hdsbench.run("gcn", "karate", out=leaderboard, **FAST_OPTIONS | change)


@pytest.mark.parametrize("later_path", ["GCN.Hidden", "all.hidden"])
def test_overridden_assignment_is_rejected(later_path, tmp_path):
    settings = {"gcn.hidden": 8, later_path: 4}
    message = rf"gcn\.hidden=8 is overridden by --set {later_path}=4"
    with pytest.raises(hdsbench.UsageError, match=message):
        hdsbench.run("gcn", "karate", out=tmp_path, settings=settings, **FAST_OPTIONS)


def test_model_assignment_overrides_group_assignment(tmp_path):
    settings = {"all.hidden": 8, "gcn.hidden": 4}
    table = hdsbench.run("gcn,mlp", "karate", out=tmp_path, settings=settings, **FAST_OPTIONS)
    assert table.variant.tolist() == ["hidden=4", "hidden=8"]


@pytest.mark.gpu
def test_every_built_in_is_captured_on_a_gpu(tmp_path):
    table = hdsbench.run(NODE_MODELS, "digits", out=tmp_path, runs=3).set_index("model")
    assert set(table.status) == {"ok"}
    assert set(table.loc[list_gradient_models("node")].engine) == {"stacked+captured"}
    assert set(table.hardware) == {torch.cuda.get_device_name()}
    assert table["mean"].min() > 80


@pytest.mark.gpu
def test_gpu_peak_of_small_model_is_below_twice_the_feature_size(tmp_path):
    nodes = torch.arange(4000)
    ring = torch.stack([nodes, nodes.roll(1)])
    data = Data(x=torch.eye(4000), edge_index=torch.cat([ring, ring.flip(0)], 1), y=nodes % 2)
    table = hdsbench.run("gcn", data, out=tmp_path, runs=1, epochs=2)
    assert 1 <= table.peak_memory_mb[0] / (data.x.nbytes / 1e6) < 2
