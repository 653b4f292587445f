"""The Ray executor, on real clusters."""

import ipaddress
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

from hdsbench.cli import app
from hdsbench.results.keys import compute_request_key
from hdsbench.results.store import Store
from helpers.commands import (
    COMMAND,
    FAULTY_PLUGIN,
    has_exited,
    read_records_by_model,
    run_command,
    wait_until,
)
from helpers.loopback_cluster import LoopbackCluster

pytest.importorskip("ray", reason='needs the extra "ray"')
pytestmark = pytest.mark.cluster

SHORT_RUN_OPTIONS = ["--runs", "2", "--epochs", "10"]
SCORE_COLUMNS = ["model", "dataset", "status", "mean", "std", "val_mean", "settings"]
PLUGIN = """
import os, pathlib, time, psutil, hdsbench
from components import layers

def get_log_path(name):
    return pathlib.Path(os.environ["LOG_DIRECTORY"], name)

def log_node(model):
    with open(get_log_path(model), "a") as log:
        print(os.environ.get("NODE"), layers.__file__, file=log)

class LoggingModel(layers.Net):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        log_node("logs")

class BlockingModel(layers.Net):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        log_node("blocks")
        while "NODE" in os.environ and not get_log_path("killed").exists():
            time.sleep(0.05)

class WorkerKillingModel(layers.Net):
    def __init__(self, in_features, out_features):
        # The ancestors are the fork server, its shell and the Ray worker.
        ray_worker = psutil.Process().parents()[2]
        log_node("kills-worker")
        ray_worker.kill()
        time.sleep(600)

@hdsbench.hookimpl
def register_models():
    return [
        hdsbench.Model("logs", LoggingModel),
        hdsbench.Model("blocks", BlockingModel),
        hdsbench.Model("kills-worker", WorkerKillingModel),
    ]
"""
LAYERS = """
import torch

class Net(torch.nn.Linear):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)

    def forward(self, graph):
        return graph.propagate(super().forward(graph.x))
"""
SCRIPT = """
import sys, hdsbench
from components import layers

class UserNet(layers.Net):
    pass

data = hdsbench.NodeData([[i % 2, 1] for i in range(20)], [[0], [2]], [i % 2 for i in range(20)])
print(hdsbench.run(UserNet, data, runs=2, executor="ray", address=sys.argv[1]).status[0])
"""


@contextmanager
def create_short_directory():
    """A socket's path has at most 107 characters, which pytest's tmp_path would exceed."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        yield Path(directory)


@pytest.fixture(scope="module")
def cluster():
    with create_short_directory() as home:
        yield (cluster := LoopbackCluster(home))
        cluster.stop()


@pytest.fixture(scope="module")
def user_directory(tmp_path_factory):
    """A directory with a plugin, the package that it imports, and a graph."""
    directory = tmp_path_factory.mktemp("user")
    for name in ("components", "graph"):
        (directory / name).mkdir()
    (directory / "plugin.py").write_text(PLUGIN)
    (directory / "components/layers.py").write_text(LAYERS)
    nodes = pd.DataFrame({"id": range(40), "label": ["a", "b"] * 20, "size": [1, 3, 2, 2] * 10})
    nodes.to_csv(directory / "graph/nodes.csv", index=False)
    edges = pd.DataFrame({"source": range(38), "target": range(2, 40)})
    edges.to_csv(directory / "graph/edges.csv", index=False)
    return directory


def read_scores(output_directory):
    results = pd.read_csv(output_directory / "results.csv")
    return results.sort_values(["model", "dataset"], ignore_index=True)[SCORE_COLUMNS]


def list_non_loopback_addresses(processes):
    endpoints = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                endpoints += filter(None, (connection.laddr, connection.raddr))
    assert endpoints
    addresses = (ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip, _ in endpoints)
    return [address for address in addresses if not address.is_loopback]


def is_hdsbench_worker(process):
    with suppress(psutil.NoSuchProcess):
        return "hdsbench.worker.zygote" in process.cmdline()
    return False


def wait_until_workers_exit(cluster):
    wait_until(lambda: not any(map(is_hdsbench_worker, cluster.list_processes())))


def test_failures_are_recorded_and_limits_are_enforced(cluster, user_directory, tmp_path):
    options = ["--plugin", FAULTY_PLUGIN, "--plugin", user_directory / "plugin.py"]
    options += ["--models", "hangs,oom-in-backward,segfaults,kills-worker,tiny", *SHORT_RUN_OPTIONS]
    options += ["--datasets", "karate", "--timeout", "3", "--memory-limit", "1GB"]
    result = run_command(
        "run", *options, *cluster.options, "--out", tmp_path, env=cluster.environment
    )

    records = read_records_by_model(tmp_path)
    assert {name: record.status for name, record in records.items()} == {
        "hangs": "timeout",
        "oom-in-backward": "oom",
        "segfaults": "error",
        "kills-worker": "error",
        "tiny": "ok",
    }, result.stderr
    assert records["oom-in-backward"].failure.limit_bytes == 10**9
    assert "SIGSEGV" in records["segfaults"].failure.reason
    assert "failed in all 3 attempts" in records["kills-worker"].failure.reason
    assert len(cluster.read_log("kills-worker")) == 3
    assert result.returncode == 1
    assert not list_non_loopback_addresses(cluster.list_processes())
    wait_until_workers_exit(cluster)


def test_class_and_data_of_a_script_reach_the_nodes(cluster, user_directory, tmp_path):
    shutil.copytree(user_directory / "components", tmp_path / "lib/components")
    (tmp_path / "script.py").write_text(f"import sys; sys.path.append('lib')\n{SCRIPT}")
    command = [sys.executable, "script.py", cluster.address]
    result = subprocess.run(command, cwd=tmp_path, env=cluster.environment, capture_output=True)
    assert result.stdout == b"ok\n", result.stderr.decode()


def test_plugin_that_is_missing_or_different_on_the_nodes_fails(cluster, tmp_path):
    (dist_info := tmp_path / "extra-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text("[hdsbench]\nextra = faulty_plugin\n")
    shutil.copy(FAULTY_PLUGIN, tmp_path)
    baselines = Path(sys.modules["hdsbench_baselines"].__file__).parent
    (shutil.copytree(baselines, tmp_path / baselines.name) / "edit.py").write_text("# Edited.")
    paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")]).rstrip(os.pathsep)
    environment = cluster.environment | {"PYTHONPATH": paths}
    options = ["--models", "tiny,gcn,gsan", "--datasets", "karate", "--out", tmp_path / "out"]
    run_command("run", *options, *SHORT_RUN_OPTIONS, *cluster.options, env=environment)

    records = read_records_by_model(tmp_path / "out")
    assert "has no tiny" in records["tiny"].failure.reason
    assert "has different code for gcn" in records["gcn"].failure.reason
    assert records["gsan"].status == "ok"


def test_node_without_a_library_is_skipped_and_driver_directory_shadows_none(cluster, tmp_path):
    failing_import = "import os\nif os.environ.get('NODE') == 'b':\n    import no_such_library\n"
    (tmp_path / "fails_on_b.py").write_text(failing_import + FAULTY_PLUGIN.read_text())
    (tmp_path / "statistics.py").write_text("raise ImportError('not the standard library')")
    command = [sys.executable, "-P", "-m", "hdsbench", "run", "--plugin", "fails_on_b.py"]
    command += ["--models", "tiny,constant", "--datasets", "karate,digits-100"]
    command += [*SHORT_RUN_OPTIONS, *cluster.options]
    result = subprocess.run(command, cwd=tmp_path, env=cluster.environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert b"no_such_library" in result.stderr


def test_sigint_leaves_no_worker_and_no_copy_of_user_code(cluster, user_directory, tmp_path):
    options = ["--plugin", user_directory / "plugin.py", "--models", "blocks", "--out", tmp_path]
    with subprocess.Popen(
        [*COMMAND, "run", *options, "--datasets", "karate", *cluster.options],
        env=cluster.environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        wait_until(lambda: cluster.read_log("blocks"))
        driver.send_signal(signal.SIGINT)
        assert driver.wait(60) == 130
    copied_module = Path(cluster.read_log("blocks")[0][1])
    (cluster.log_directory / "blocks").unlink()
    wait_until_workers_exit(cluster)
    assert not copied_module.exists()
    assert not read_records_by_model(tmp_path)


def test_scores_equal_local_scores_after_a_node_is_killed(cluster, user_directory, tmp_path):
    ray_directory, local_directory = tmp_path / "ray", tmp_path / "local"
    arguments = ["run", "--plugin", user_directory / "plugin.py", *SHORT_RUN_OPTIONS]
    arguments += ["--models", "logs,blocks,gcn,hds-gcn,gs-svm"]
    arguments += ["--datasets", f"{user_directory / 'graph'},digits-100"]
    ray_arguments = [*arguments, *cluster.options, "--out", ray_directory]
    with subprocess.Popen([*COMMAND, *ray_arguments], env=cluster.environment) as driver:
        try:
            wait_until(lambda: cluster.read_log("blocks") and read_records_by_model(ray_directory))
            cluster.kill_processes(killed_node := cluster.read_log("blocks")[0][0])
            (cluster.log_directory / "killed").touch()
            assert driver.wait(180) == 0
        finally:
            driver.kill()
    log_entries = [*cluster.read_log("logs"), *cluster.read_log("blocks")]
    assert {node for node, _ in log_entries} == {"a", "b"}
    assert cluster.read_log("blocks")[-1][0] != killed_node
    assert not any(Path(file).is_relative_to(user_directory) for _, file in log_entries)

    # A driver reuses the nodes' records even if its own hardware differs.
    records = Store(ray_directory).records
    second_result = run_command(*ray_arguments, env=cluster.environment | {"OMP_NUM_THREADS": "2"})
    assert second_result.stderr.count("(stored)") == len(records) == 10
    assert {record.hardware.threads for record in records.values()} == {1}
    run_command(*arguments, "--out", local_directory, env=cluster.environment)
    local_scores = read_scores(local_directory)
    assert set(local_scores.status) == {"ok"}
    pd.testing.assert_frame_equal(read_scores(ray_directory), local_scores)
    # The full keys may differ: Ray adds colorama to its workers' import path.
    local_records = Store(local_directory).records
    assert {compute_request_key(record) for record in records.values()} == {
        compute_request_key(record) for record in local_records.values()
    }


def test_default_cluster_stays_on_loopback_and_matches_a_local_search(tmp_path):
    arguments = ["run", "--models", "gcn", "--datasets", "karate", "--tune", "3"]
    arguments += SHORT_RUN_OPTIONS
    with create_short_directory() as home:
        environment = os.environ | {"HOME": str(home), "RAY_TMPDIR": str(home)}
        environment.pop("RAY_ADDRESS", None)
        command = [*COMMAND, *arguments, "--executor", "ray", "--out", tmp_path / "ray"]
        with psutil.Popen(command, env=environment) as driver:
            wait_until((tmp_path / "ray/records").exists)
            descendants = driver.children(recursive=True)
            assert not list_non_loopback_addresses(descendants)
            assert not any("dashboard.py" in " ".join(process.cmdline()) for process in descendants)
            assert driver.wait(120) == 0
    wait_until(lambda: all(map(has_exited, descendants)))
    run_command(*arguments, "--out", tmp_path / "local")
    pd.testing.assert_frame_equal(read_scores(tmp_path / "ray"), read_scores(tmp_path / "local"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--address", "127.0.0.1"], "HOST:PORT"),
        (["--address", "ray://127.0.0.1:{closed_port}"], "Ray Client"),
        (["--address", "127.0.0.1:{closed_port}"], "no Ray cluster to join"),
        (["--device", "cuda:1"], "Valid: auto, cpu, cuda"),
    ],
)
def test_invalid_address_or_device_is_a_usage_error(options, message, tmp_path):
    with socket.socket() as bound_socket:  # It does not listen, so it refuses connections.
        bound_socket.bind(("127.0.0.1", 0))
        options = [option.format(closed_port=bound_socket.getsockname()[1]) for option in options]
        arguments = ["run", "--executor", "ray", *options, "--out", str(tmp_path / "out")]
        result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 2
    assert message in result.output
    assert not (tmp_path / "out").exists()
