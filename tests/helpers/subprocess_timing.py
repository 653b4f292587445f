"""Measures time and peak memory in a new process."""

import json
import subprocess
import sys
from pathlib import Path


def measure_in_subprocess(statement, setup="import timed_workloads"):
    """Return the seconds of `statement`, and the peak MB of the process, `setup` included.

    Both are Python source, and can import the modules of this directory.
    """
    code = f"""
import re, sys, time
sys.path.append({str(Path(__file__).parent)!r})
{setup}
start = time.perf_counter()
{statement}
peak_kib = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print([time.perf_counter() - start, int(peak_kib) * 1024 / 1e6])
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
