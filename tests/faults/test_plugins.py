"""Any failure of a plugin gives one record, and does not affect the next pair."""

import re
from subprocess import CompletedProcess
from typing import NamedTuple

import pytest

from hdsbench.results.record import Record
from hdsbench.worker.main_loop import format_allocation_sizes
from helpers.commands import FAULTY_PLUGIN, read_records_by_model, run_command

pytestmark = pytest.mark.faults

RUN_ARGUMENTS = ["run", "--plugin", FAULTY_PLUGIN, "--runs", "2", "--epochs", "5"]
EXITING_METRIC_PLUGIN = """
import sys, hdsbench
print("hello")

@hdsbench.hookimpl
def register_metrics():
    return [hdsbench.Metric("exiting", lambda labels, probabilities: sys.exit())]
"""
# By model, the status and a part of the reason.
EXPECTED_FAILURES = {
    "oom-in-precompute": ("oom", "out of memory in precompute"),
    "oom-in-backward": ("oom", "out of memory in profile"),
    "reserves": ("oom", "requested 60"),
    "killed": ("oom", "killed in profile"),
    "segfaults": ("error", "crashed with SIGSEGV"),
    "exits": ("error", "SystemExit"),
    "exits-hard": ("error", "crashed with exit code 0"),
    "raises": ("error", "ZeroDivisionError: division by zero"),
    "out-of-range": ("error", "Error"),
    "wrong-shape": ("error", "[34 nodes, 2 classes], not [34, 1]"),
    "in-place": ("error", "changes graph.edge_index in place"),
    "seeds-itself": ("error", "sets torch's seed"),
    "takes-tensors": ("error", "forward requires labels"),
    "nan": ("diverged", "run 0 was nan at epoch 1"),
    "unsupported": ("unsupported", "needs edge weights"),
}


class FaultyRun(NamedTuple):
    process: CompletedProcess
    records: dict[str, Record]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def faulty_run(request, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("out")
    models = ["floods", *EXPECTED_FAILURES, "closes-output", "constant", "slow-first-call"]
    options = ["--models", ",".join([*models, "large", "tiny"]), "--datasets", "karate"]
    options += ["--memory-limit", "1GB", "--device", request.param, "--out", output_directory]
    process = run_command(*RUN_ARGUMENTS, *options)
    return FaultyRun(process, read_records_by_model(output_directory))


@pytest.mark.parametrize("model", EXPECTED_FAILURES)
def test_failure_is_recorded_with_its_reason(faulty_run, model):
    record, (status, reason) = faulty_run.records[model], EXPECTED_FAILURES[model]
    assert record.status == status
    assert record.runs == []
    assert reason in record.failure.reason


def test_oom_failure_has_the_requested_size_and_the_limit(faulty_run):
    failure = faulty_run.records["oom-in-precompute"].failure
    assert failure.requested_bytes == pytest.approx(2e9, rel=0.01)
    assert failure.limit_bytes == 10**9


def test_oom_failure_counts_reserved_but_untouched_memory(faulty_run):
    failure = faulty_run.records["reserves"].failure
    assert failure.used_bytes == pytest.approx(6e8, rel=0.1)
    assert failure.requested_bytes + failure.used_bytes > failure.limit_bytes


@pytest.mark.parametrize(
    ("requested_bytes", "expected"),
    [
        (900, "requested 900 bytes, already reserved 200 bytes, limit 1 kB"),
        (
            500,
            "requested 500 bytes, already reserved 200 bytes, "
            "temporary or in other use at least 300 bytes, limit 1 kB",
        ),
    ],
)
def test_allocation_sizes_add_up_to_the_limit(requested_bytes, expected):
    assert format_allocation_sizes(requested_bytes, 200, 1000) == expected


def test_error_sets_the_exit_code_and_prints_the_user_traceback(faulty_run):
    assert faulty_run.process.returncode == 1
    assert "1 / 0" in faulty_run.process.stderr
    assert "OOM" in faulty_run.process.stdout


def test_worker_output_is_truncated_and_goes_to_stderr(faulty_run):
    process, records = faulty_run
    assert records["floods"].status == "ok"
    assert records["closes-output"].status == "ok"
    assert re.search("START_MARKER.*199 MB of this pair's output.*END_MARKER", process.stderr, re.S)
    assert len(process.stderr) < 1.1e6
    assert "MARKER" not in process.stdout


def test_peak_memory_does_not_carry_over_to_the_next_pair(faulty_run):
    assert 195e6 < faulty_run.records["large"].cost.peak_memory_bytes < 220e6
    assert faulty_run.records["tiny"].cost.peak_memory_bytes < 10e6


def test_cost_excludes_a_slow_first_call(faulty_run):
    assert min(faulty_run.records["slow-first-call"].cost.precompute_seconds) < 0.5


def test_runs_that_never_improve_are_flagged(faulty_run):
    unwrapped_output = " ".join(faulty_run.process.stdout.split())
    assert re.search("never improved .*constant 2 of 2", unwrapped_output)


def test_timeouts_are_cached_and_a_dataset_error_skips_only_that_dataset(tmp_path):
    arguments = [*RUN_ARGUMENTS, "--models", "hangs,floods-forever,nan", "--timeout", "2"]
    arguments += ["--device", "cpu", "--out", tmp_path]
    result = run_command(*arguments, "--datasets", "unreadable,exiting,karate")
    assert result.returncode == 1
    assert "the file is corrupt" in result.stderr
    assert "Dataset exiting: SystemExit" in result.stderr
    assert {name: record.status for name, record in read_records_by_model(tmp_path).items()} == {
        "hangs": "timeout",
        "floods-forever": "timeout",
        "nan": "diverged",
    }
    second_result = run_command(*arguments, "--datasets", "karate")
    assert second_result.returncode == 0
    assert second_result.stderr.count("(stored)") == 3


def test_exiting_metric_is_undefined_and_import_output_goes_to_stderr(tmp_path):
    (plugin := tmp_path / "exiting_metric.py").write_text(EXITING_METRIC_PLUGIN)
    options = ["--models", "tiny", "--datasets", "karate", "--plugin", plugin]
    result = run_command(*RUN_ARGUMENTS, *options, "--out", tmp_path / "out")
    assert result.returncode == 0
    assert result.stderr.count("hello") == 1
    assert "hello" not in result.stdout
    run = read_records_by_model(tmp_path / "out")["tiny"].runs[0]
    assert run.undefined["test exiting"] == "SystemExit"
