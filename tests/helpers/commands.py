"""Repository paths, and helpers that run the command and inspect its processes and output."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from hdsbench.results.store import Store

ROOT = Path(__file__).parents[2]
FAULTY_PLUGIN = ROOT / "tests/helpers/faulty_plugin.py"
STUB_PLUGIN = ROOT / "tests/helpers/stub_plugin.py"
COMMAND = [sys.executable, "-m", "hdsbench"]


def run_command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options
    )


def read_records_by_model(leaderboard):
    return {record.model.name: record for record in Store(leaderboard).records.values()}


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("Timed out after two minutes waiting for the condition.")


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
