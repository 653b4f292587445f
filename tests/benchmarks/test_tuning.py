"""A search on Texas's ten splits, against the same trials in plain PyG."""

import os
import time
from statistics import geometric_mean, mean

import pytest
import torch

from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.results.store import Store
from hdsbench.runner.plan import plan_runs
from helpers import pyg_baseline
from helpers.built_ins import REGISTRY

pytestmark = [pytest.mark.bench, pytest.mark.tuning]

TRIAL_COUNT = int(os.environ.get("BENCH_TRIALS", 100))
# docs/speed.md reports a mean speedup of 4.3, for 20 trials on one core.
MIN_CPU_SPEEDUP = 2.5
TARGET_SPEEDUP = {"cpu": 8, "cuda": 50}


def run_baseline_trials(model_class, data, record, device):
    """Return the estimated seconds of all trials on all splits, and both mean validation scores.

    Trial i runs only on split i mod 10. The baseline's runs share no work, so that is a tenth.
    """
    tensors = [torch.tensor(array, device=device) for array in (data.x, data.edge_index, data.y)]
    runs, baseline_scores, scores = plan_runs(data, record.protocol), [], []
    start = time.perf_counter()
    for index, trial in enumerate(record.trials):
        run = runs[index % len(runs)]
        train, val, _ = (torch.tensor(part, device=device) for part in run.split.parts)
        baseline_scores += pyg_baseline.fit_runs(
            model_class, *tensors, [(train, val, val)], record.protocol, settings=trial.settings
        )
        scores.append(trial.val[run.split_name])
    return (time.perf_counter() - start) * len(runs), mean(baseline_scores), mean(scores)


@pytest.fixture(scope="module")
def speedups():
    return []


@pytest.mark.parametrize("model", pyg_baseline.MODELS)
def test_search_speedup(
    model, benchmark, run_pair, real_data, device, tmp_path, report_row, speedups
):
    """hdsbench's time is that of the whole call: start-up, search and final evaluation."""
    data_directory = real_data("texas")
    options = {"tune": TRIAL_COUNT, "data_dir": data_directory}
    start = time.perf_counter()
    row = benchmark.pedantic(run_pair, (model, "texas"), options)
    seconds = time.perf_counter() - start
    data = load_dataset(REGISTRY.datasets.get("texas"), data_directory).data
    record = Store(tmp_path).records[row["key"]]
    baseline_seconds, baseline_score, score = run_baseline_trials(
        pyg_baseline.MODELS[model], data, record, device
    )
    speedups.append(baseline_seconds / seconds)
    measurements = {
        "model": model,
        "PyG s": baseline_seconds,
        "hdsbench s": seconds,
        "speedup": speedups[-1],
        "PyG val": baseline_score,
        "hdsbench val": score,
    }
    report_row(f"{TRIAL_COUNT} trials on Texas", measurements)
    assert score == pytest.approx(baseline_score, abs=3)


def test_search_mean_speedup(speedups, device, rows_by_title, mark_gpu_target, request):
    if len(speedups) < len(pyg_baseline.MODELS):
        pytest.skip("needs all four models")
    speedup, target = geometric_mean(speedups), TARGET_SPEEDUP[torch.device(device).type]
    rows_by_title["Geometric mean of the searches"].append({"speedup": speedup})
    if device == "cpu":
        assert speedup >= MIN_CPU_SPEEDUP
        is_as_measured = TRIAL_COUNT == 20 and torch.get_num_threads() == 1
        reason = f"Target missed with 20 trials on one core: a mean speedup of {target}"
        request.applymarker(pytest.mark.xfail(strict=is_as_measured, reason=reason))
    mark_gpu_target(f"a mean speedup of {target}")
    assert speedup >= target
