"""Graph classification, from the runner to the leaderboard."""

import json

import pandas as pd
import pytest

import hdsbench
from helpers.built_ins import REGISTRY
from helpers.commands import run_command

PLUGIN = """
import hdsbench


class Majority:
    def __init__(self, in_features, out_features):
        self.class_count = out_features

    def fit(self, graph, supervision):
        self.logits = supervision.train_labels.bincount(minlength=self.class_count).float()
        return {"val": supervision.val, "train": supervision.train}

    def predict(self, graph, nodes):
        return self.logits.expand(len(nodes), -1)


@hdsbench.hookimpl
def register_models():
    return [
        hdsbench.Model("for-nodes", Majority, groups="majority"),
        hdsbench.Model("for-graphs", Majority, tasks="graph", groups="majority"),
        hdsbench.Model("for-both", Majority, tasks=["node", "graph"]),
    ]
"""


def test_level_mismatch_is_unsupported_and_other_models_share_folds(tmp_path):
    (plugin := tmp_path / "majority.py").write_text(PLUGIN)
    options = {"plugins": plugin, "out": tmp_path / "leaderboard", "quiet": True}
    table = hdsbench.run("for-nodes,for-graphs,for-both", "karate,synthetic-graphs", **options)
    reasons = ["it classifies graphs, not nodes", "it classifies nodes, not graphs"]
    assert table.reason.tolist() == ["", reasons[0], "", reasons[1], "", ""]
    runs = pd.read_csv(tmp_path / "leaderboard/runs.csv").query("dataset == 'synthetic-graphs'")
    first, second = (rows.details.tolist() for _, rows in runs.groupby("model"))
    assert first == second
    assert sorted(index for text in first for index in json.loads(text)["val"]) == list(range(40))
    page = (tmp_path / "leaderboard/README.md").read_text()
    assert "40 graphs" in page
    assert "10 cross-validation splits of 32 train / 4 val / 4 test" in page


def test_group_omits_level_mismatches_and_each_level_has_a_table(tmp_path):
    (plugin := tmp_path / "majority.py").write_text(PLUGIN)
    options = {"plugins": plugin, "out": tmp_path / "leaderboard", "runs": 2, "quiet": True}
    table = hdsbench.run("majority", "karate,synthetic-graphs", **options)
    pairs = [["for-nodes", "karate", "ok"], ["for-graphs", "synthetic-graphs", "ok"]]
    assert table[["model", "dataset", "status"]].to_numpy().tolist() == pairs
    page = (tmp_path / "leaderboard/README.md").read_text()
    assert "## Node classification, 2 runs" in page
    assert "## Graph classification, 2 runs" in page
    assert "not run" not in page.replace("was not run", "")
    table = hdsbench.run("majority,for-graphs", "karate", **options)
    assert table.status.tolist() == ["ok", "unsupported"]


def test_settings_apply_only_at_their_level(tmp_path):
    settings = {"gcn.readout": "max", "gs-svm.floor": 1, "gs-svm.scales": 2}
    options = {"settings": settings, "runs": 1, "epochs": 3, "out": tmp_path, "quiet": True}
    table = hdsbench.run("gcn,gs-svm", "karate,synthetic-graphs", **options)
    assert table.variant.tolist() == ["", "scales=2, floor=1.0", "readout=max", "scales=2"]
    assert table.engine.tolist() == ["eager", "fitted", "mini-batches", "fitted"]
    assert (table[["precompute_ms", "inference_ms", "peak_memory_mb"]] > 0).all(axis=None)


def test_constructor_may_define_batch_size():
    class BatchedModel(REGISTRY.models.get("mlp").build):
        def __init__(self, in_features, out_features, batch_size=7):
            super().__init__(in_features, out_features)

    model = hdsbench.Model("batched", BatchedModel)
    assert [model.resolve(level=level)["batch_size"] for level in ("node", "graph")] == [7, 7]


def test_directory_without_dataset_is_a_usage_error(tmp_path):
    out = tmp_path / "leaderboard"
    result = run_command("run", "--models", "wl", "--datasets", tmp_path, "--out", out)
    assert result.returncode == 2
    assert "contains no dataset" in result.stderr


@pytest.mark.parametrize("splits", ["70/10/10", "75/5/20", "90/0/10"])
def test_split_percentages_must_be_multiples_of_ten_that_sum_to_100(splits, tmp_path):
    with pytest.raises(hdsbench.UsageError, match="multiples of 10"):
        hdsbench.run("wl", "synthetic-graphs", splits=splits, out=tmp_path)


@pytest.mark.gpu
def test_every_model_classifies_graphs_on_a_gpu(tmp_path):
    table = hdsbench.run("all", "synthetic-graphs", device="cuda", runs=2, epochs=3, out=tmp_path)
    assert set(table.status) == {"ok"}
