"""Scattering against dense matrix powers, the largest real job, and scaling with the graph."""

import time
import tracemalloc

import numpy as np
import pytest

from hdsbench.data.statistics import compute_statistics
from hdsbench.results.store import Store
from helpers.built_ins import REGISTRY
from helpers.subprocess_timing import measure_in_subprocess

pytestmark = pytest.mark.bench

SIZES = ("10k", "100k", "1m")
# From one size to the next, a quadratic cost grows by 100. A linear time grows by more than 10
# when the graph no longer fits in the CPU caches.
MAX_TIME_GROWTH, MAX_MEMORY_GROWTH = 35, 12


@pytest.mark.scattering
def test_scattering_against_dense_powers(
    benchmark, report_row, run_pair, real_data, mark_gpu_target, tmp_path
):
    options = {"runs": 1, "data_dir": real_data("pubmed")}
    dense = run_pair("dense-powers", "pubmed", **options)
    sparse = benchmark.pedantic(run_pair, ("sparse-products", "pubmed"), options)
    records = Store(tmp_path).records
    expected, actual = (records[row["key"]].runs[0].details for row in (dense, sparse))
    measurements = {
        "dense s": dense["precompute_ms"] / 1e3,
        "sparse s": sparse["precompute_ms"] / 1e3,
        "speedup": dense["precompute_ms"] / sparse["precompute_ms"],
        "result MB": actual["megabytes"],
        "dense peak MB": dense["peak_memory_mb"],
        "sparse peak MB": sparse["peak_memory_mb"],
    }
    report_row("Scattering on PubMed", measurements)
    np.testing.assert_allclose(actual["sample"], expected["sample"], rtol=1e-3, atol=1e-6)
    mark_gpu_target("a speedup of 100, and a peak of at most 1.3 times the result")
    assert measurements["speedup"] >= 100
    assert measurements["sparse peak MB"] <= 1.3 * measurements["result MB"]


@pytest.mark.scattering
def test_hds_gcn_trains_on_cs_in_12_gb(benchmark, report_row, run_pair, real_data, mark_gpu_target):
    options = {"runs": 1, "memory_limit": "12GB", "data_dir": real_data("cs")}
    mark_gpu_target("training within 12 GB")
    row = benchmark.pedantic(run_pair, ("hds-gcn", "cs"), options)
    columns = ("mean", "peak_memory_mb", "precompute_ms", "epoch_ms", "fit_seconds")
    report_row("HDS-GCN on CS", {column: row[column] for column in columns})
    assert row["mean"] > 80


def measure_loading(dataset):
    """Return the milliseconds and the peak MB."""

    def load_and_describe_data():
        data = REGISTRY.datasets.get(dataset).load()
        return compute_statistics(data), data.fingerprint

    tracemalloc.start()
    load_and_describe_data()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    start = time.perf_counter()
    load_and_describe_data()
    return 1e3 * (time.perf_counter() - start), peak_bytes / 1e6


def measure_warm_scattering_ms(dataset):
    """A record has a warm time for a short precomputation, but a cold time for a long one."""
    setup = (
        f"import timed_workloads; scatter = timed_workloads.prepare_warm_scattering({dataset!r})"
    )
    seconds, _ = measure_in_subprocess("scatter()", setup)
    return 1e3 * seconds


@pytest.mark.scaling
@pytest.mark.parametrize("workload", ["dataset", "sparse-products", "gcn", "hds-gcn"])
def test_cost_is_linear_in_graph_size(workload, benchmark, report_row, run_pair, mark_gpu_target):
    def measure_cost(dataset):
        if workload == "dataset":
            return measure_loading(dataset)
        row = run_pair(workload, dataset, runs=1, epochs=1)
        if workload == "sparse-products":
            return measure_warm_scattering_ms(dataset), row["peak_memory_mb"]
        return row["epoch_ms"], row["peak_memory_mb"]

    datasets = [f"synthetic:{size}" for size in SIZES]
    costs = np.array(benchmark.pedantic(lambda: list(map(measure_cost, datasets))))
    measurements = {
        f"{size} {unit}": float(value)
        for unit, values in zip(("ms", "MB"), costs.T, strict=True)
        for size, value in zip(SIZES, values, strict=True)
    }
    report_row("Growth with the number of nodes", {"workload": workload} | measurements)
    time_growth, memory_growth = (costs[1:] / costs[:-1]).T
    mark_gpu_target(f"growth below {MAX_TIME_GROWTH}x in time and {MAX_MEMORY_GROWTH}x in memory")
    assert (time_growth < MAX_TIME_GROWTH).all()
    assert (memory_growth < MAX_MEMORY_GROWTH).all()
