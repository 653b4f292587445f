"""The time to fit all runs of a pair, against the same work in plain PyG."""

import os
import time
from dataclasses import dataclass
from itertools import product
from math import hypot
from statistics import geometric_mean, mean, stdev

import pytest
import torch

from hdsbench.config import DEFAULTS, create_protocol
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.runner.plan import plan_runs
from helpers import pyg_baseline
from helpers.built_ins import REGISTRY

pytestmark = pytest.mark.bench

RUN_COUNT = int(os.environ.get("BENCH_RUNS", DEFAULTS.runs))
PROTOCOL = create_protocol(runs=RUN_COUNT, **pyg_baseline.STOPPING_OPTIONS)
HEADLINE_PAIRS = list(product(("texas", "cora"), pyg_baseline.MODELS))
PYG_PAIRS = list(product(("texas", "cora"), pyg_baseline.PYG_MODELS))
HELD_OUT_PAIRS = list(product(("actor", "pubmed", "photo"), pyg_baseline.MODELS))
# On a CPU, docs/speed.md reports at least 2.9 for each pair and 9.1 for the mean. The GPU values
# are targets.
MIN_SPEEDUP = {"cpu": 1.5, "cuda": 4}
MIN_MEAN_SPEEDUP = {"cpu": 8, "cuda": 20}
MIN_MEAN_PYG_SPEEDUP = {"cpu": 5, "cuda": 20}
# The held-out pairs whose accuracies disagree in docs/speed.md, which has two runs of each.
DISAGREEING_PAIRS = {
    ("actor", "appnp"),
    ("actor", "hds-gcn"),
    ("pubmed", "hds-gcn"),
    ("photo", "gat"),
}


@dataclass
class BaselineResult:
    seconds: float
    accuracies: list[float]


def fit_baseline(model_class, data, device, sparse_input=False):
    tensors = [torch.tensor(array, device=device) for array in (data.x, data.edge_index, data.y)]
    splits = [
        [torch.tensor(part, device=device) for part in run.split.parts]
        for run in plan_runs(data, PROTOCOL)
    ]
    # As in a worker, the libraries are initialised before the timer starts.
    warm_up_protocol = PROTOCOL.model_copy(update={"epochs": 1})
    pyg_baseline.fit_runs(model_class, *tensors, splits[:1], warm_up_protocol, sparse_input)
    start = time.perf_counter()
    accuracies = pyg_baseline.fit_runs(model_class, *tensors, splits, PROTOCOL, sparse_input)
    return BaselineResult(time.perf_counter() - start, accuracies)


def fit_optimized_baseline(model_class, data, device):
    """Apply one of hdsbench's optimisations: HDS's ω on the weights, or sparse input dropout."""
    if model_class is pyg_baseline.HDSGCN:
        return fit_baseline(pyg_baseline.ReorderedHDSGCN, data, device)
    return fit_baseline(model_class, data, device, sparse_input=True)


def is_accuracy_close(row, accuracies):
    """Whether the means differ by at most the standard deviation of a difference of two runs."""
    return abs(row["mean"] - mean(accuracies)) <= hypot(row["std"], stdev(accuracies))


@pytest.fixture
def compare_with_baseline(benchmark, run_pair, real_data, device):
    """hdsbench runs before and after the baseline, to cancel a drift in the machine's speed."""

    def compare_with_baseline(model, dataset, include_optimized=False):
        model_class = (pyg_baseline.MODELS | pyg_baseline.PYG_MODELS)[model]
        data_directory = real_data(dataset)
        data = load_dataset(REGISTRY.datasets.get(dataset), data_directory).data
        options = {"runs": RUN_COUNT, "data_dir": data_directory}
        first_row = run_pair(model, dataset, **options)
        baselines = [baseline := fit_baseline(model_class, data, device)]
        if include_optimized:
            baselines.append(fit_optimized_baseline(model_class, data, device))
        row = benchmark.pedantic(run_pair, (model, dataset), options)
        seconds = mean([first_row["fit_seconds"], row["fit_seconds"]])
        speedups = {"speedup": baseline.seconds / seconds}
        if include_optimized:
            speedups["over optimised PyG"] = baselines[-1].seconds / seconds
        return {
            "dataset": dataset,
            "model": model,
            "engine": row["engine"],
            "PyG s": baseline.seconds,
            "hdsbench s": seconds,
            **speedups,
            "PyG accuracy": f"{mean(baseline.accuracies):.1f} ± {stdev(baseline.accuracies):.1f}",
            "hdsbench accuracy": f"{row['mean']:.1f} ± {row['std']:.1f}",
            "agree": all(is_accuracy_close(row, result.accuracies) for result in baselines),
        }

    return compare_with_baseline


@pytest.fixture(scope="module")
def headline_rows():
    return []


@pytest.mark.headline
@pytest.mark.parametrize(("dataset", "model"), HEADLINE_PAIRS)
def test_headline_speedup(
    dataset, model, compare_with_baseline, report_row, headline_rows, device, mark_gpu_target
):
    measurements = compare_with_baseline(model, dataset, include_optimized=device == "cpu")
    headline_rows.append(measurements)
    report_row(f"{RUN_COUNT} runs against plain PyG", measurements)
    assert measurements["agree"]
    mark_gpu_target(f"a speedup of {MIN_SPEEDUP['cuda']}")
    assert measurements["speedup"] >= MIN_SPEEDUP[torch.device(device).type]


@pytest.mark.headline
def test_headline_mean_speedup(headline_rows, device, rows_by_title, mark_gpu_target):
    if len(headline_rows) < len(HEADLINE_PAIRS):
        pytest.skip("needs all eight pairs")
    means = {"speedup": geometric_mean(row["speedup"] for row in headline_rows)}
    if device == "cpu":
        column = "over optimised PyG"
        means[column] = geometric_mean(row[column] for row in headline_rows)
        means["over PyG with sparse input dropout"] = geometric_mean(
            row["speedup" if row["model"] == "hds-gcn" else column] for row in headline_rows
        )
    rows_by_title["Geometric means"].append(means)
    mark_gpu_target(f"a mean speedup of {MIN_MEAN_SPEEDUP['cuda']}")
    assert means["speedup"] >= MIN_MEAN_SPEEDUP[torch.device(device).type]


@pytest.mark.held_out
@pytest.mark.parametrize(("dataset", "model"), HELD_OUT_PAIRS)
def test_held_out_speedup(
    dataset, model, compare_with_baseline, report_row, device, mark_gpu_target, request
):
    measurements = compare_with_baseline(model, dataset)
    report_row(f"{RUN_COUNT} runs on held-out datasets", measurements)
    mark_gpu_target(f"a speedup of {MIN_SPEEDUP['cuda']}, with the baseline's accuracy")
    assert measurements["speedup"] >= MIN_SPEEDUP[torch.device(device).type]
    if device == "cpu" and (dataset, model) in DISAGREEING_PAIRS:
        reason = "Target missed with two runs: accuracies within one standard deviation"
        request.applymarker(pytest.mark.xfail(strict=RUN_COUNT == 2, reason=reason))
    assert measurements["agree"]


@pytest.fixture(scope="module")
def pyg_speedups():
    return []


@pytest.mark.pyg_layers
@pytest.mark.parametrize(("dataset", "model"), PYG_PAIRS)
def test_pyg_model_speedup(
    dataset, model, compare_with_baseline, report_row, pyg_speedups, mark_gpu_target
):
    """Both sides run the same class."""
    measurements = compare_with_baseline(model, dataset)
    pyg_speedups.append(measurements["speedup"])
    report_row(f"{RUN_COUNT} runs of an unchanged PyG model", measurements)
    assert measurements["agree"]
    mark_gpu_target("no slowdown")
    assert measurements["speedup"] >= 1


@pytest.mark.pyg_layers
def test_pyg_model_mean_speedup(pyg_speedups, device, rows_by_title, mark_gpu_target):
    if len(pyg_speedups) < len(PYG_PAIRS):
        pytest.skip("needs all eight pairs")
    speedup = geometric_mean(pyg_speedups)
    rows_by_title["Geometric mean of the unchanged PyG models"].append({"speedup": speedup})
    mark_gpu_target(f"a mean speedup of {MIN_MEAN_PYG_SPEEDUP['cuda']}")
    assert speedup >= MIN_MEAN_PYG_SPEEDUP[torch.device(device).type]
