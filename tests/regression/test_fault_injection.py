"""The regression gate must fail on a copy of the project with one injected fault."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import pytest

from helpers.commands import ROOT

pytestmark = pytest.mark.mutation

GATE_TESTS = "tests/regression/test_gate.py"
RESULT_TESTS = [f"{GATE_TESTS}::test_accuracy_and_memory"]
GCN_SPEED_TESTS = [
    f"{GATE_TESTS}::test_speed[{model}-digits-100]"
    for model in ("gcn", "sc-gcn", "hds-gcn", "hds-gcn-l")
]
DOUBLE_TRAINING_TIME = """
import time

_train_runs = train_runs

def train_runs(*arguments, **keywords):
    start = time.perf_counter()
    result = _train_runs(*arguments, **keywords)
    time.sleep(time.perf_counter() - start)
    return result
"""
ALLOCATE_TWICE_THE_PEAK = """
import torch

_finish_memory_profile = JobMonitor.finish_memory_profile

def finish_memory_profile(self):
    torch.ones(2 * _finish_memory_profile(self), dtype=torch.uint8)
    return _finish_memory_profile(self)

JobMonitor.finish_memory_profile = finish_memory_profile
"""


@dataclass(frozen=True)
class Fault:
    """`new` replaces the only occurrence of `old` in `path`, or is appended if `old` is None.

    Every test in `node_ids` must then fail, and the errors must contain `message`.
    """

    path: str
    old: str | None
    new: str
    node_ids: Sequence[str]
    message: str

    def inject(self, root):
        source = (root / self.path).read_text("utf-8")
        if self.old is None:
            source += self.new
        else:
            assert source.count(self.old) == 1
            source = source.replace(self.old, self.new)
        (root / self.path).write_text(source, "utf-8")


def create_wavelet_fault(old, new):
    return Fault("plugins/hdsbench_scattering/transform.py", old, new, RESULT_TESTS, "accuracy")


FAULTS = {
    "wavelet-sign": create_wavelet_fault("finer - coarser", "finer + coarser"),
    "wavelet-scales": create_wavelet_fault("range(2 ** max(j - 1, 0))", "range(2**j)"),
    "wavelet-as-low-pass": create_wavelet_fault("// 2] = 1.0", "// 2] = 0.0"),
    "no-modulus": create_wavelet_fault("torch.abs_(response)", "response"),
    "training-time": Fault(
        "hdsbench/training/engine.py", None, DOUBLE_TRAINING_TIME, GCN_SPEED_TESTS, "x slower"
    ),
    "peak-memory": Fault(
        "hdsbench/worker/job_monitor.py", None, ALLOCATE_TWICE_THE_PEAK, RESULT_TESTS, "peak MB"
    ),
}


EXPECTED_FAILURES = {
    "training-time": pytest.mark.xfail(
        strict=True,
        reason="Target: the gate detects a doubled training time in all four GCN models. With the "
        "ratios in baseline/speed.json it misses gcn, and sometimes hds-gcn-l.",
    )
}


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(fault, id=name, marks=EXPECTED_FAILURES.get(name, ()))
        for name, fault in FAULTS.items()
    ],
)
def test_gate_detects_fault(fault, tmp_path):
    for directory in ("hdsbench", "plugins", "tests"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    fault.inject(tmp_path)

    command = [sys.executable, "-m", "pytest", "-m", "regression", "--tb=short", *fault.node_ids]
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{tmp_path / 'plugins'}"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    lines = result.stdout.splitlines()
    errors = "\n".join(line for line in lines if line.startswith("E "))
    print(errors)
    assert result.returncode == 1
    assert fault.message in errors
    assert " passed" not in lines[-1]
