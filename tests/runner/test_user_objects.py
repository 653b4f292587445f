"""Models and data that are passed as Python objects, and saved predictions."""

import json
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import torch

import hdsbench
from hdsbench.introspection.definition_digest import digest_definition
from hdsbench.messages import RunResult
from hdsbench.runner.predictions import format_predictions_csv
from helpers.graph_factories import create_graph_data, create_random_graphs, create_small_data

SCRIPT = """
from __future__ import annotations

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

import hdsbench

SCALE = 2


class Conv(MessagePassing):
    def forward(self, x: Tensor, edge_index):
        return x + self.propagate(edge_index, x=x)

    def message(self, x_j: Tensor) -> Tensor:
        return x_j / SCALE


class GCN(torch.nn.Module):
    def __init__(self, in_features, out_features, gain: hdsbench.Count = 1):
        super().__init__()
        self.linear, self.conv = torch.nn.Linear(in_features, out_features), Conv("mean")

    def forward(self, graph):
        return self.conv(self.linear(graph.x), graph.edge_index)


class Broken(GCN):
    def forward(self, graph):
        return graph.x / undefined


GCN(3, 3)  # PyG now replaces Conv.propagate with code that no other process can import.
y = torch.arange(30) % 3
data = Data(torch.eye(3)[y], torch.stack([torch.arange(27), torch.arange(3, 30)]), y=y)
table = hdsbench.run([GCN, "gcn", Broken], [data, "karate"], runs=2, epochs=80, quiet=True)
print(table.to_json(orient="records"))
"""


def test_script_runs_its_classes_on_its_data(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    table = pd.DataFrame(json.loads(result.stdout))
    assert table.model.tolist() == ["my-GCN", "gcn", "Broken"] * 2
    assert table.dataset.tolist() == ["data"] * 3 + ["karate"] * 3
    assert table.status.tolist() == ["ok", "ok", "error"] * 2
    assert table["mean"][0] == 100
    first_frame = result.stderr.partition("Traceback")[2].splitlines()[1:3]
    assert "script.py" in first_frame[0]
    assert "graph.x / undefined" in first_frame[1]


def test_annotations_may_be_unresolvable_at_runtime(tmp_path):
    code = """
class Net(torch.nn.Linear):
    weight: Tensor

    def __init__(self, in_features, out_features, gain: Real = 1.0):
        super().__init__(in_features, out_features)

    def forward(self, graph: Graph) -> Tensor:
        return super().forward(graph.x)
"""
    namespace = {"torch": torch, "__name__": "__main__"}
    exec(code, namespace)
    options = {"runs": 1, "epochs": 2, "quiet": True, "out": tmp_path}
    row = hdsbench.run(namespace["Net"], "karate", settings={"Net.gain": "2"}, **options).iloc[0]
    assert row.status == "ok"
    assert json.loads(row.settings)["gain"] == 2
    namespace |= {"Graph": hdsbench.Graph, "Tensor": torch.Tensor}
    assert namespace["Net"].__annotations__ == {"weight": torch.Tensor}
    assert namespace["Net"].forward.__annotations__["graph"] is hdsbench.Graph


def create_constant_model(predicted_class):
    class Constant:
        def __init__(self, in_features, out_features): ...
        def fit(self, graph, supervision): ...
        def predict(self, graph, nodes):
            return torch.eye(3)[[predicted_class] * len(nodes)]

    return Constant


def test_redefined_class_is_recomputed(tmp_path):
    data = hdsbench.NodeData(None, [], [0] * 15 + [1] * 5 + [2] * 5)
    options = {"out": tmp_path, "runs": 1, "metric": "accuracy"}
    scores = [
        hdsbench.run(create_constant_model(index), data, **options)["mean"][0] for index in (0, 1)
    ]
    assert scores == [60, 20]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (torch.nn.Linear(2, 2), "not an instance of Linear"),
        (
            [hdsbench.Model("net", create_constant_model(index)) for index in (0, 1)],
            "'net' is already taken",
        ),
        (create_constant_model(threading.Lock()), "cannot be sent to a worker.*lock"),
    ],
)
def test_invalid_model_object_raises_usage_error(model, message, tmp_path):
    with pytest.raises(hdsbench.UsageError, match=message):
        hdsbench.run(model, "karate", out=tmp_path)


def test_saved_predictions_use_original_names_and_match_scores(tmp_path):
    base, class_names = create_small_data(), ["-1", "=1+1", "c"]
    ids, y = [f"0{index}" for index in range(30)], np.where(np.arange(30) < 27, base.y, -1)
    node_data = hdsbench.NodeData(base.x, base.edge_index, y, ids=ids, class_names=class_names)
    arguments = ["gcn", "gs-svm"], [node_data, create_graph_data(create_random_graphs(30))]
    options = {"out": tmp_path, "runs": 2, "epochs": 4, "device": "cpu"}
    before = hdsbench.run(*arguments, **options)
    table = hdsbench.run(*arguments, **options, save_predictions=True)
    assert table["mean"].tolist() == before["mean"].tolist()
    for row in table.itertuples():
        saved = pd.read_csv(row.predictions, dtype={"id": str, "label": str, "predicted": str})
        test = saved[saved.split == "test"]
        accuracies = (test.label == test.predicted).groupby(test.run).mean()
        assert 100 * accuracies.mean() == pytest.approx(row.mean)
        assert saved.filter(like="p(").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-4)
        if row.dataset == "data":
            assert saved.id.tolist() == ids * 2
            assert saved.label[:3].tolist() == ["-1", "'=1+1", "c"]
            assert saved[["split", "label"]].tail(3).isna().all(axis=None)
            assert saved.predicted.notna().all()
        else:
            assert set(saved.split) == {"val", "test"}


def test_multilabel_predictions_csv():
    data = hdsbench.NodeData(None, [], [[1, -1], [0, 1], [1, 0]])
    chunks = format_predictions_csv(
        data, [hdsbench.Split([0], [1], [2])], [RunResult(np.zeros((3, 2)))]
    )
    assert next(chunks).splitlines()[:2] == [
        "run,id,split,label(0),label(1),p(0),p(1)",
        "0,0,train,1,,0.5,0.5",
    ]


def test_classes_with_the_same_name_have_separate_records(tmp_path):
    data = hdsbench.NodeData(None, [], [0] * 15 + [1] * 5 + [2] * 5)
    for predicted_class in (0, 1, 0):
        table = hdsbench.run(
            create_constant_model(predicted_class), data, out=tmp_path, runs=1, metric="accuracy"
        )
        assert table.model.tolist() == ["Constant"]
    rows = pd.read_csv(tmp_path / "results.csv")
    assert sorted(rows["mean"]) == [20, 60]
    assert len(list(tmp_path.glob("records/*.json"))) == rows.variant.nunique() == 2
    for variant in rows.variant:
        assert f"Constant ({variant})" in (tmp_path / "README.md").read_text()


def test_definition_digest_covers_code_and_constants_but_not_line_numbers():
    def compute_digest(source):
        namespace = {"__name__": "__main__"}
        exec(source, namespace)
        return digest_definition(namespace["Net"])

    source = (
        "WIDTH = 1\ndef helper(): return WIDTH.real + 2\nclass Net:\n def __init__(s): helper()"
    )
    assert compute_digest(source) == compute_digest(f"\n\nreal = 5\n{source}")
    edits = [("WIDTH = 1", "WIDTH = 3"), ("+ 2", "+ 3"), ("+ 2", "- 2"), ("(s)", "(s, t=1)")]
    sources = [source, *(source.replace(*edit) for edit in edits)]
    assert len(set(map(compute_digest, sources))) == 5
