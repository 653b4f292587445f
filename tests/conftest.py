import gc
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from hdsbench.graph import kernels

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

REAL_DATA = os.environ.get("HDSBENCH_DATA")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    # Not at import time: pytest-xdist workers start later, and need HDSBENCH_DATA for REAL_DATA.
    os.environ.pop("HDSBENCH_DATA", None)
    os.environ["HDSBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def torch_seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """A function that returns HDSBENCH_DATA, or skips the test if it lacks the named datasets."""
    from helpers.built_ins import REGISTRY

    def require_datasets(names):
        if not REAL_DATA:
            pytest.skip("HDSBENCH_DATA is not set")
        directory = Path(REAL_DATA).resolve()
        for dataset in REGISTRY.datasets.select(names):
            if not all(file.find_local_path(directory) for file in dataset.files):
                pytest.skip(f"HDSBENCH_DATA does not hold {dataset.name}")
        return directory

    return require_datasets


@pytest.fixture(params=["cpu kernels", "cuda kernels"])
def kernel_backend(request, monkeypatch):
    """Run the test with each implementation of matmul and dropout. Both work on a CPU."""
    monkeypatch.setattr(kernels, "uses_cuda_kernels", lambda _: request.param == "cuda kernels")


def pytest_collection_finish():
    gc.freeze()  # As in a worker, so that the engine's frequent collections skip torch's objects.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
