"""Fixtures that run a pair and report measurements, in tables and in pytest-benchmark's JSON.

A plain assertion is a bound that the measurements in docs/speed.md meet with a margin. A target
that they miss, or that has no measurement, is an xfail. A test applies that marker just before
it asserts the target, so that its earlier assertions still fail it.
"""

from collections import defaultdict

import pytest
import torch
from tabulate import tabulate

import hdsbench
from hdsbench.results.record import Limits
from hdsbench.worker.devices import choose_devices, get_hardware
from helpers import pyg_baseline
from helpers.commands import ROOT

MARKERS = {
    "headline": "four models on Texas and Cora, against plain PyG",
    "held_out": "the same models on datasets that were not used to optimise the engine",
    "pyg_layers": "unchanged PyG models, against the same classes in a plain loop",
    "tuning": "a hyperparameter search, against the same trials in plain PyG",
    "reporting": "the time and size of a report",
    "scheduling": "the runner's overhead, and concurrent fits",
    "scattering": "the scattering transform and GS-SVM, against reference implementations",
    "scaling": "time and memory as functions of the graph's size",
    "loading": "the time and memory of loading large datasets",
}
ROWS_BY_TITLE = defaultdict(list)


def pytest_configure(config):
    for name, description in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {description} (tox -e bench -- -m {name})")


def pytest_terminal_summary(terminalreporter):
    for title, rows in ROWS_BY_TITLE.items():
        hardware = get_hardware(choose_devices("auto", Limits())[0], torch.get_num_threads())
        terminalreporter.section(f"{title} ({hardware.identity})")
        terminalreporter.line(tabulate(rows, "keys", "pipe", floatfmt=".2f"))


@pytest.fixture(scope="session", autouse=True)
def flushed_denormals():
    """Workers flush subnormal numbers to zero, so the baseline does too."""
    torch.set_flush_denormal(True)


@pytest.fixture(scope="session")
def device():
    """The GPU if there is one. Hide it with CUDA_VISIBLE_DEVICES= to measure the CPU."""
    return choose_devices("auto", Limits())[0]


@pytest.fixture
def run_pair(device, tmp_path):
    """A function that runs one pair through `hdsbench.run`, and returns its row of the results."""

    def run_pair(model, dataset, **options):
        # A GPU worker is reused, and loads its kernels during its first job.
        datasets = [dataset] if device == "cpu" else ["karate", dataset]
        settings = {} if "tune" in options else pyg_baseline.get_matching_settings(model)
        options = pyg_baseline.STOPPING_OPTIONS | options
        options["settings"] = settings | options.get("settings", {})
        options |= {"plugins": ROOT / "tests/helpers/benchmark_plugin.py", "device": device}
        table = hdsbench.run(model, datasets, out=tmp_path, force=True, quiet=True, **options)
        row = table.to_dict("records")[-1]
        assert row["status"] == "ok", row["reason"]
        return row

    return run_pair


@pytest.fixture
def mark_gpu_target(request, device):
    """A function that, on a GPU, turns the test's remaining assertions into a non-strict xfail."""

    def mark_gpu_target(target):
        if device != "cpu":
            reason = f"GPU target without a measurement: {target}"
            request.applymarker(pytest.mark.xfail(strict=False, reason=reason))

    return mark_gpu_target


@pytest.fixture
def rows_by_title():
    """The tables of the terminal summary, for tests that do not use `benchmark`."""
    return ROWS_BY_TITLE


@pytest.fixture
def report_row(benchmark):
    def report_row(title, measurements):
        benchmark.extra_info.update(measurements)
        ROWS_BY_TITLE[title].append(measurements)

    return report_row
