"""`--tune`, end to end."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hdsbench
from hdsbench.results.store import Store
from hdsbench_datasets.synthetic import sample_block_model
from helpers.commands import COMMAND, run_command

FAST_OPTIONS = {"epochs": 10, "device": "cpu", "quiet": True}
PLUGIN = """
import os, signal, time, torch, hdsbench, pydantic, typing

Even = typing.Annotated[int, pydantic.Field(multiple_of=2)]

class Net(torch.nn.Linear):
    def __init__(self, in_features, out_features, fault="", size=1.0, even: Even = 2):
        super().__init__(in_features, out_features)
        self.fault, self.size = fault, size
        with open(os.environ["SEEDS"], "a") as file:
            print(torch.initial_seed(), file=file)

    def forward(self, graph):
        if self.fault == "oom" or self.size > 1.5:
            torch.ones(10**10)
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.fault == "hang" and os.environ.get("HANG"):
            time.sleep(600)
        return super().forward(graph.x) * (torch.nan if self.fault == "nan" else 1)

@hdsbench.hookimpl
def register_models():
    fixed = {"lr": [0.01], "weight_decay": [5e-4], "row_normalize": [False]}
    return [
        hdsbench.Model("faulty", Net, space=fixed | {"fault": ["", "oom", "nan", "crash"]}),
        hdsbench.Model("sized", Net, space=fixed | {"size": [1.0, 2.0, 0.7]}),
        hdsbench.Model("slow", Net, space=fixed | {"fault": ["", "hang"]}),
        hdsbench.Model("constrained", Net, space=fixed | {"even": (2, 4)}),
        hdsbench.Model("invalid", Net, space={"size": ["large"]}),
    ]
"""


def create_three_split_data(scrambled=False):
    """Each split's test nodes are validation nodes in the next, and training nodes in the third."""
    base = sample_block_model(0.6)
    thirds = np.random.default_rng(0).permutation(len(base.y)).reshape(3, -1)
    y = base.y.copy()
    y[thirds[2]] = (y[thirds[2]] + scrambled) % 3
    splits = [hdsbench.Split(*np.roll(thirds, -shift, 0)) for shift in range(3)]
    return hdsbench.NodeData(base.x, base.edge_index, y, splits=splits)


def read_records(table, leaderboard):
    return [Store(leaderboard).records[key] for key in table.key]


@pytest.fixture(scope="module")
def tuned_benchmark(tmp_path_factory):
    leaderboard = tmp_path_factory.mktemp("leaderboard")
    datasets = [create_three_split_data(), create_three_split_data(scrambled=True)]
    options = {"runs": 3, "tune": 6, "settings": {"gcn.hidden": 16, "gcn.layers": 2}}
    table = hdsbench.run("gcn", datasets, out=leaderboard, **options, **FAST_OPTIONS)
    return leaderboard, table, *read_records(table, leaderboard)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setenv("SEEDS", str(tmp_path / "seeds.txt"))
    (tmp_path / "plugin.py").write_text(PLUGIN)
    return tmp_path / "plugin.py"


def test_scrambled_test_labels_affect_only_that_splits_test_score(tuned_benchmark):
    *_, clean, scrambled = tuned_benchmark
    assert clean.runs[0].test != scrambled.runs[0].test
    expected = clean.runs[0].model_dump(exclude={"test"})
    assert scrambled.runs[0].model_dump(exclude={"test"}) == expected
    for clean_trial, scrambled_trial in zip(clean.trials, scrambled.trials, strict=True):
        assert clean_trial.settings == scrambled_trial.settings
        assert clean_trial.val_loss["official-0"] == scrambled_trial.val_loss["official-0"]
        assert clean_trial.val_loss["official-1"] != scrambled_trial.val_loss["official-1"]


def test_record_stores_budget_trials_and_best_trial_per_split(tuned_benchmark):
    _, table, record, _ = tuned_benchmark
    assert record.protocol.trials == len(record.trials) == table.trials[0] == 6
    assert record.trials[0].settings == record.model.settings
    assert len({trial.settings["lr"] for trial in record.trials}) == 6
    for run in record.runs:
        assert run.settings == record.trials[run.trial].settings
        assert run.val["accuracy"] == max(trial.val[run.split] for trial in record.trials)


def test_assigned_setting_is_not_searched_and_is_a_variant(tuned_benchmark):
    _, table, record, _ = tuned_benchmark
    assert {trial.settings["hidden"] for trial in record.trials} == {16}
    assert table.variant[0] == "hidden=16, layers=2"


def test_rerun_reproduces_runs_and_rejects_other_data(tuned_benchmark, tmp_path):
    leaderboard, _, record, _ = tuned_benchmark
    (path,) = leaderboard.glob(f"records/*{record.key}.json")
    table = hdsbench.rerun(
        path, dataset=create_three_split_data(), out=tmp_path, device="cpu", quiet=True
    )
    (rerun_record,) = read_records(table, tmp_path)
    assert rerun_record.runs == record.runs
    assert rerun_record.trials == record.trials
    assert rerun_record.trials_from == record.key
    result = run_command("rerun", path, "--dataset", "karate", "--out", tmp_path)
    assert result.returncode == 2
    assert "not the data" in result.stderr


def test_single_split_isolates_failed_trials_and_uses_a_separate_search_seed(plugin, tmp_path):
    base = sample_block_model(0.8)
    split = hdsbench.Split(range(30), range(30, 60), range(60, 90))
    data = hdsbench.NodeData(base.x, base.edge_index, base.y, splits=[split])
    options = {"runs": 2, "tune": 9, "plugins": plugin, "memory_limit": "1GB", "out": tmp_path}
    table = hdsbench.run("faulty,sized,constrained", data, **options, **FAST_OPTIONS)
    faulty, sized, constrained = read_records(table, tmp_path)
    assert table.failed_trials.tolist() == [3, 1, 1]
    assert constrained.failed_trials[0].settings["even"] == 3
    statuses = {trial.settings["fault"]: trial.status for trial in faulty.trials}
    assert statuses == {"": "ok", "oom": "oom", "nan": "diverged", "crash": "error"}
    assert faulty.status == "ok"
    assert faulty.runs[0].trial == 0
    # These three start as one job.
    statuses = {trial.settings["size"]: trial.status for trial in sized.trials}
    assert statuses == {1: "ok", 2: "oom", 0.7: "ok"}
    search_seed = int((tmp_path / "seeds.txt").read_text().split()[0])
    assert search_seed not in [run.seed for run in faulty.runs]


def test_killed_search_resumes(plugin, tmp_path):
    leaderboard = tmp_path / "leaderboard"
    arguments = ["run", "--models", "slow", "--datasets", "karate", "--tune", "2", "--runs", "2"]
    arguments += ["--plugin", plugin, "--epochs", "5", "--device", "cpu", "--out", leaderboard]
    environment = os.environ | {"HANG": "yes"}
    with subprocess.Popen([*COMMAND, *map(str, arguments)], env=environment) as process:
        journals = "searches/*.jsonl"
        while not (journal_text := "".join(map(Path.read_text, leaderboard.glob(journals)))):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()

    assert run_command(*arguments).returncode == 0
    (record,) = Store(leaderboard).records.values()
    # A trial that ran again would have a different `seconds`.
    assert [record.trials[0].model_dump()] == json.loads(journal_text)
    assert [trial.status for trial in record.trials] == ["ok", "ok"]
    assert not list(leaderboard.glob("searches/*"))
    assert set(pd.read_csv(leaderboard / "runs.csv").trial) <= {0, 1}


@pytest.mark.parametrize(
    ("model", "tune", "message"), [("gcn", 2001, "0 to 2,000"), ("invalid", 2, "cannot be tuned")]
)
def test_invalid_budget_or_space_creates_no_leaderboard(model, tune, message, plugin, tmp_path):
    with pytest.raises(hdsbench.UsageError, match=message):
        hdsbench.run(model, "karate", tune=tune, plugins=plugin, out=tmp_path / "leaderboard")
    assert not (tmp_path / "leaderboard").exists()
