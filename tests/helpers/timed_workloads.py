"""The workloads that the benchmarks pass to `measure_in_subprocess`."""

from pathlib import Path

from hdsbench import Graph
from hdsbench.data.statistics import compute_statistics
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.registry.registry import Registry
from hdsbench.worker.libc import keep_freed_memory
from hdsbench_scattering.moments import compute_scattering_moments

DATASETS = Registry().datasets


def load_data(dataset, data_directory=None):
    return load_dataset(DATASETS.get(dataset), data_directory and Path(data_directory)).data


def load_and_describe_data(dataset, data_directory):
    data = load_data(dataset, data_directory)
    return compute_statistics(data), data.fingerprint


def compute_gs_svm_features(dataset, expected_shape):
    features = compute_scattering_moments(Graph.from_data(load_data(dataset)), 5, "normalized")
    assert features.shape == expected_shape
    assert features.isfinite().all()


def prepare_warm_scattering(dataset):
    """Return a function that scatters the features of `dataset`, after calling it once."""
    # Imported late, since PyG would add to the peak memory of the other workloads.
    from benchmark_plugin import scatter_with_sparse_products

    keep_freed_memory()
    data = DATASETS.get(dataset).load()

    def scatter_features():
        scatter_with_sparse_products(Graph.from_data(data))

    scatter_features()
    return scatter_features
