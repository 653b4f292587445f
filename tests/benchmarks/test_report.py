"""A report's time and size, as functions of the number of pairs."""

import time

import pytest

import hdsbench
from helpers.record_factories import create_leaderboard, create_record_grid

pytestmark = [pytest.mark.bench, pytest.mark.reporting]


@pytest.mark.parametrize(
    ("small_shape", "large_shape"),
    [((20, 5), (20, 50)), ((5, 20), (50, 20)), ((100, 1), (1000, 1))],
    ids=str,
)
def test_report_cost_is_linear_in_pairs(small_shape, large_shape, tmp_path, benchmark, report_row):
    def measure_report(model_count, dataset_count):
        directory = tmp_path / f"{model_count}-{dataset_count}"
        create_leaderboard(directory, create_record_grid(model_count, dataset_count))
        start = time.perf_counter()
        page, *_ = hdsbench.make_report(directory)
        return time.perf_counter() - start, page.stat().st_size / 1e6

    measure_report(3, 2)  # Warm-up.
    small_seconds, small_mb = measure_report(*small_shape)
    large_seconds, large_mb = benchmark.pedantic(measure_report, large_shape)
    measurements = {
        "models × datasets": "{} × {}".format(*large_shape),
        "100 pairs s": small_seconds,
        "1,000 pairs s": large_seconds,
        "page MB": large_mb,
    }
    report_row("Reports", measurements)
    assert large_seconds < 15 * small_seconds
    assert large_mb < 11 * small_mb
