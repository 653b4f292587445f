"""Loading a user's CSV files, with up to ten million edges."""

import numpy as np
import pandas as pd
import pytest

from helpers.subprocess_timing import measure_in_subprocess

pytestmark = [pytest.mark.bench, pytest.mark.loading]


def write_synthetic_csv_files(directory, edge_count):
    """Write a graph with string ids, and with ten edges and eight features per node."""
    rng, node_count = np.random.default_rng(0), edge_count // 10
    ids = np.char.add("user-", rng.permutation(node_count).astype(str)).astype(object)
    features = {f"f{index}": rng.random(node_count).round(4) for index in range(8)}
    nodes = pd.DataFrame({"id": ids, "label": rng.choice(list("abc"), node_count), **features})
    nodes.to_csv(directory / "nodes.csv", index=False)
    edges = pd.DataFrame({column: rng.choice(ids, edge_count) for column in ("source", "target")})
    edges.to_csv(directory / "edges.csv", index=False)


def test_loading_cost_is_linear_in_file_size(benchmark, report_row, tmp_path):
    def measure_loading(edge_count):
        write_synthetic_csv_files(tmp_path, edge_count)
        statement = f"timed_workloads.load_data({str(tmp_path)!r})"
        seconds, peak_mb = measure_in_subprocess(statement)
        return {"edges": edge_count, "s": seconds, "peak MB": peak_mb}

    small, large = benchmark.pedantic(lambda: [measure_loading(10**6), measure_loading(10**7)])
    for measurements in (small, large):
        report_row("Loading CSV files", measurements)
    assert large["s"] < 25 * small["s"]
    assert large["peak MB"] < 10 * small["peak MB"]
