"""Device selection falls back to the CPU if torch cannot use the GPU, and reports that once."""

import os
import warnings

import pytest
import torch

import hdsbench
from hdsbench.results.record import Limits
from hdsbench.worker import devices

DRIVER_ERROR = (
    "CUDA initialization: The NVIDIA driver on your system is too old (found version 12020)"
)


@pytest.fixture
def old_driver(monkeypatch):
    def is_available():
        warnings.warn(f"{DRIVER_ERROR}. Please update your GPU driver.", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_reported_gpu_errors", [])


@pytest.mark.usefixtures("old_driver")
def test_old_driver_is_reported_once(capsys):
    assert devices.choose_devices("cpu", Limits()) == ["cpu"]
    assert capsys.readouterr().err == ""
    for _ in range(2):
        assert devices.choose_devices("auto", Limits()) == ["cpu"]
    assert capsys.readouterr().err.count(DRIVER_ERROR) == 1
    with pytest.raises(hdsbench.UsageError, match="driver on your system is too old"):
        devices.choose_devices("cuda", Limits())


def test_cpu_worker_sees_no_gpu(tmp_path, monkeypatch):
    class GpuReportingModel:
        def __init__(self, in_features, out_features): ...
        def predict(self, graph, nodes): ...
        def fit(self, graph, supervision):
            visible_gpus = os.environ["CUDA_VISIBLE_DEVICES"]
            raise hdsbench.Unsupported(f"{visible_gpus!r}, {torch.cuda.device_count()}")

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    table = hdsbench.run(GpuReportingModel, "karate", out=tmp_path, device="cpu", quiet=True)
    assert table.reason.tolist() == ["'', 0"]
