"""Graph classification: GS-SVM against its reference implementation, and the largest datasets."""

import time
import zipfile

import numpy as np
import pandas as pd
import pytest

from hdsbench import Graph
from hdsbench.config import create_protocol
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.runner.plan import plan_runs
from hdsbench_scattering.moments import compute_scattering_moments
from helpers import reference_gs_svm
from helpers.built_ins import REGISTRY
from helpers.subprocess_timing import measure_in_subprocess
from helpers.training import create_problem

pytestmark = pytest.mark.bench


def compute_reference_features(data, signal_names):
    """Return the features, and the seconds that they took."""
    graphs = reference_gs_svm.to_networkx_graphs(data)
    start = time.perf_counter()
    features = np.array(
        [
            reference_gs_svm.compute_moments(
                graph, reference_gs_svm.compute_structural_signals(graph, signal_names)
            )
            for graph in graphs
        ]
    )
    return features, time.perf_counter() - start


@pytest.mark.scattering
def test_gs_svm_on_imdb_binary(
    benchmark, report_row, run_pair, real_data, device, mark_gpu_target, tmp_path
):
    data_directory = real_data("imdb-binary")
    data = load_dataset(REGISTRY.datasets.get("imdb-binary"), data_directory).data
    row = benchmark.pedantic(run_pair, ("gs-svm", "imdb-binary"), {"data_dir": data_directory})
    signal_names = ("eccentricity", "degree", "clustering")
    features, reference_seconds = compute_reference_features(data, signal_names)
    problem = create_problem("gs-svm", data, device, runs=10)
    protocol = create_protocol(runs=10, epochs=1, patience=1, min_epochs=0)
    expected_accuracies, match_count = [], 0
    for index, run in enumerate(plan_runs(data, protocol)):
        test, folds = run.split.test, [run.split.val, *run.train_folds]
        start = time.perf_counter()
        votes, _ = reference_gs_svm.compute_votes(features, data.y, folds, test)
        reference_seconds += time.perf_counter() - start
        expected_accuracies.append(100 * np.mean(votes.argmax(1) == data.y[test]))
        # A record holds no predictions, so these come from a second fit.
        model, supervision = problem.build(index), problem.supervision[index]
        model.fit(problem.graph, supervision)
        predicted = model.predict(problem.graph, supervision.nodes)[test].argmax(1).cpu().numpy()
        match_count += int((predicted == votes.argmax(1)).sum())
    speedup = reference_seconds / row["fit_seconds"]
    measurements = {
        "reference s": reference_seconds,
        "hdsbench s": row["fit_seconds"],
        "speedup": speedup,
        "equal predictions": match_count,
    }
    report_row("GS-SVM on IMDB-BINARY", measurements)
    runs = pd.read_csv(tmp_path / "runs.csv").query("dataset == 'imdb-binary'")
    assert match_count == 1000
    assert runs.test.tolist() == pytest.approx(expected_accuracies)
    mark_gpu_target("a speedup of 6")
    assert speedup >= 6


@pytest.mark.scattering
def test_features_of_reddit_binary(benchmark, report_row, real_data, device, mark_gpu_target):
    data = load_dataset(REGISTRY.datasets.get("reddit-binary"), real_data("reddit-binary")).data
    actual = benchmark.pedantic(
        lambda: compute_scattering_moments(Graph.from_data(data, device), 5, "normalized").cpu()
    )
    expected, reference_seconds = compute_reference_features(data, ("degree", "clustering"))
    seconds = benchmark.stats["mean"]
    speedup = reference_seconds / seconds
    measurements = {"reference s": reference_seconds, "hdsbench s": seconds, "speedup": speedup}
    report_row("Features of REDDIT-BINARY", measurements)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
    mark_gpu_target("a speedup of 20")
    assert speedup >= 20


@pytest.mark.loading
def test_loading_collab(benchmark, report_row, real_data, tmp_path):
    data_directory = real_data("collab")
    statement = f"timed_workloads.load_and_describe_data('collab', {str(data_directory)!r})"
    seconds, peak_mb = benchmark.pedantic(measure_in_subprocess, (statement,))
    # PyG gets extracted files, while hdsbench's time includes the extraction.
    with zipfile.ZipFile(data_directory / "TUDataset/COLLAB/COLLAB.zip") as archive:
        archive.extractall(tmp_path)
    pyg_seconds, pyg_peak_mb = measure_in_subprocess(
        f"read_tu_data({str(tmp_path / 'COLLAB')!r}, 'COLLAB')",
        setup="from torch_geometric.io import read_tu_data",
    )
    measurements = {
        "PyG s": pyg_seconds,
        "PyG MB": pyg_peak_mb,
        "hdsbench s": seconds,
        "hdsbench MB": peak_mb,
        "speedup": pyg_seconds / seconds,
    }
    report_row("Loading COLLAB", measurements)
    assert peak_mb < 2000
    assert measurements["speedup"] >= 4


def write_synthetic_tu_dataset(directory, graph_count, node_count):
    """Write tree-like graphs with hubs, whose sizes resemble those of REDDIT-MULTI-12K."""
    rng = np.random.default_rng(0)
    weights = rng.lognormal(sigma=0.9, size=graph_count).clip(max=14)
    sizes = 2 + rng.multinomial(node_count - 2 * graph_count, weights / weights.sum())
    first_nodes = np.repeat(sizes.cumsum() - sizes, sizes)
    children = rng.choice(node_count, round(1.17 * node_count))
    parent_offsets = (children - first_nodes[children]) * rng.random(len(children)) ** 4
    parents = first_nodes[children] + parent_offsets.astype(int)
    tables = {
        "A": 1 + np.c_[np.r_[children, parents], np.r_[parents, children]],
        "graph_indicator": 1 + np.repeat(np.arange(graph_count), sizes),
        "graph_labels": np.arange(graph_count) % 11,
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(directory / f"SYNTHETIC_{name}.txt", header=False, index=False)


@pytest.mark.loading
def test_features_at_the_size_of_reddit_multi_12k(benchmark, report_row, tmp_path):
    write_synthetic_tu_dataset(tmp_path, 12_000, 4_700_000)
    statement = f"timed_workloads.compute_gs_svm_features({str(tmp_path)!r}, (12_000, 128))"
    seconds, peak_mb = benchmark.pedantic(measure_in_subprocess, (statement,))
    report_row(
        "Loading and features of 12,000 synthetic graphs", {"s": seconds, "peak MB": peak_mb}
    )
    assert peak_mb < 4000
