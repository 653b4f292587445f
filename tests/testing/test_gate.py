"""`hdsbench.Gate`, with `run` replaced by prebuilt records and the timings by constants."""

from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import hdsbench
from hdsbench.report.leaderboard import open_leaderboard
from helpers.record_factories import create_failed_record, create_record


@pytest.fixture
def check_results(tmp_path, monkeypatch):
    def store_records(records, out, **_):
        for record in records:
            open_leaderboard(Path(out)).add(record)
        return pd.DataFrame(
            {"model": "m", "dataset": "d", "reason": "", "status": record.status}
            for record in records
        )

    def check_results(*records, renew=False):
        hdsbench.Gate(tmp_path / "baseline", renew).check_results({"records": records})

    monkeypatch.setattr("hdsbench.testing.gate.run", store_records)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return check_results


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([create_record(scores=[80, 70])], "unclear .*accuracy"),
        ([create_record(scores=[99, 99])], "accuracy"),
        ([create_record(cost={"peak_memory_bytes": 10**8})], "peak MB"),
        ([create_record(), create_record("mlp")], "new .*mlp"),
    ],
)
def test_changed_result_fails_until_the_baseline_is_renewed(
    records, message, check_results, tmp_path
):
    with pytest.raises(AssertionError, match="no baseline"):
        check_results(create_record())
    check_results(create_record(), renew=True)
    check_results(create_record(cost={"epoch_seconds": [9.0, 9.0]}))
    with pytest.raises(AssertionError, match=message):
        check_results(*records)
    check_results(*records, renew=True)
    check_results(*records)
    assert len(list(tmp_path.glob("baseline/records/*"))) == len(records)
    assert "| Verdict" in (tmp_path / "summary.md").read_text("utf-8")


@pytest.mark.parametrize("status", ["error", "diverged", "oom", "unsupported"])
def test_renewal_rejects_failed_pairs(status, check_results):
    check_results(create_record(), renew=True)
    with pytest.raises(AssertionError, match=f"is {status}"):
        check_results(create_failed_record("gcn", status=status), renew=True)
    check_results(create_record())


def test_two_tests_cannot_share_a_baseline(check_results, monkeypatch):
    check_results(create_record(), renew=True)
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "another")
    with pytest.raises(hdsbench.UsageError, match="separate baseline directory"):
        check_results(create_record("mlp"), renew=True)


class FakeBenchmark:
    def __init__(self):
        self.extra_info = {}

    def pedantic(self, target, setup, rounds):
        for _ in range(rounds):
            setup()
            target()


def test_speed_check_depends_on_the_ratio_not_on_absolute_time(tmp_path, monkeypatch):
    def check_speed(candidate_timings, reference_timings, renew=False):
        monkeypatch.setattr(
            "hdsbench.testing.paired_timing._measure_seconds", lambda _: next(reference_timings)
        )
        monkeypatch.setattr(
            "hdsbench.testing.paired_timing.run_job",
            lambda *_: SimpleNamespace(seconds=next(candidate_timings)),
        )
        gate = hdsbench.Gate(tmp_path, renew)
        gate.check_speed(FakeBenchmark(), "mlp", "karate", list, runs=1, epochs=1)

    def create_timings(*seconds):
        return iter([*seconds, *seconds[-1:] * 20])

    with pytest.raises(AssertionError, match="no ratio for mlp on karate"):
        check_speed(create_timings(1), create_timings(4))
    check_speed(create_timings(1), create_timings(4), renew=True)
    check_speed(create_timings(3), create_timings(12))
    check_speed(create_timings(9, 9, 9, 9, 1), create_timings(4))
    check_speed(create_timings(1.3), create_timings(4))
    for initial_seconds in (2, 1.3):
        with pytest.raises(AssertionError, match=r"2\.0x slower"):
            check_speed(create_timings(*[initial_seconds] * 4, 2), create_timings(4))
