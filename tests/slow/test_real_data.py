"""Full-length runs on real data."""

import numpy as np
import pandas as pd
import pytest

import hdsbench
from helpers.built_ins import NODE_MODELS
from helpers.commands import run_command

pytestmark = pytest.mark.slow

# Test accuracy of a plain PyG script on Cora at 300 epochs, over 10 runs.
PYG_ACCURACIES = {"gcn": 82.1, "gat": 82.8, "appnp": 83.3}
# Zhang et al. 2022, Table 1.
PUBLISHED_GCN_PHOTO_ACCURACY = 91.7
# Cora's largest class holds 32% of the test nodes.
MIN_CORA_ACCURACY = 60


@pytest.mark.long
def test_every_model_runs_on_webkb(real_data, tmp_path):
    arguments = ["--models", "all", "--datasets", "webkb", "--data-dir", real_data("webkb")]
    assert run_command("run", *arguments, "--out", tmp_path).returncode == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert sorted(results.model) == sorted(NODE_MODELS * 3)
    assert set(results.status) == {"ok"}
    assert set(results.runs) == {10}


@pytest.mark.long
def test_cora_at_full_length_agrees_with_plain_pyg(real_data, tmp_path):
    table = hdsbench.run(list(PYG_ACCURACIES), "cora", out=tmp_path, data_dir=real_data("cora"))
    np.testing.assert_allclose(table["mean"], list(PYG_ACCURACIES.values()), atol=1.2)


@pytest.mark.long
def test_no_run_on_cora_stays_near_chance(real_data, tmp_path):
    models = "jknet,lanczosnet,scattering"
    table = hdsbench.run(models, "cora", out=tmp_path, data_dir=real_data("cora"))
    assert set(table.status) == {"ok"}
    assert pd.read_csv(tmp_path / "runs.csv").test.min() > MIN_CORA_ACCURACY


def test_low_memory_limit_gives_an_oom_record(real_data, tmp_path):
    options = {"out": tmp_path, "data_dir": real_data("cora"), "runs": 2, "epochs": 5}
    table = hdsbench.run("hds-gcn-l,gcn", "cora", memory_limit="150MB", **options)
    assert table.status.tolist() == ["oom", "ok"]
    assert "precompute" in table.reason[0]


@pytest.mark.parametrize("model", ["gcn", "appnp"])
@pytest.mark.long
def test_baseline_converges_at_full_length_on_photo(model, real_data, tmp_path):
    row = hdsbench.run(model, "photo", runs=2, out=tmp_path, data_dir=real_data("photo")).iloc[0]
    assert row.unconverged == 0
    assert row["mean"] > PUBLISHED_GCN_PHOTO_ACCURACY - 3
