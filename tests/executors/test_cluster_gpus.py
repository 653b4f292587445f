"""Ray's "GPU" resource, which may be a device that torch.cuda cannot use."""

import os
import socket
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from hdsbench.errors import UsageError
from hdsbench.introspection.source_digest import digest_package
from hdsbench.messages import CodeBundle, WorkerSetup
from hdsbench.results.record import Limits
from hdsbench.worker import main_loop
from helpers.commands import read_records_by_model, run_command
from helpers.loopback_cluster import LoopbackCluster

ray = pytest.importorskip("ray", reason='needs the extra "ray"')
ray_executor = pytest.importorskip("hdsbench.executors.ray.executor")
remote_tasks = pytest.importorskip("hdsbench.executors.ray.remote_tasks")
pytestmark = pytest.mark.cluster

RUN_ARGUMENTS = ["run", "--models", "gcn,gat", "--datasets", "karate", "--runs", 2, "--epochs", 5]


@pytest.fixture(scope="module")
def unusable_gpu_cluster():
    # pytest's tmp_path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        yield (loopback_cluster := LoopbackCluster(Path(home), has_gpus=True))
        loopback_cluster.stop()


def run_on_cluster(loopback_cluster, device, output_directory):
    options = [*loopback_cluster.options, "--device", device, "--out", output_directory]
    return run_command(*RUN_ARGUMENTS, *options, env=loopback_cluster.environment)


def test_auto_falls_back_to_cpus_and_logs_the_reason_once(unusable_gpu_cluster, tmp_path):
    result = run_on_cluster(unusable_gpu_cluster, "auto", tmp_path)
    assert result.returncode == 0, result.stderr
    records = read_records_by_model(tmp_path).values()
    assert [(record.status, record.hardware.device) for record in records] == [("ok", "cpu")] * 2
    assert result.stderr.count("Running on CPUs") == 1
    assert result.stderr.count(f"On {socket.gethostname()}, with torch") == 1
    assert "--device cuda" not in result.stderr


def test_cuda_is_a_usage_error_that_names_the_node(unusable_gpu_cluster, tmp_path):
    result = run_on_cluster(unusable_gpu_cluster, "cuda", tmp_path / "out")
    assert result.returncode == 2
    assert "--device cuda: torch.cuda can use no GPU of the Ray cluster" in result.stderr
    assert f"On {socket.gethostname()}, with torch" in result.stderr
    assert not (tmp_path / "out").exists()


def mock_nodes(monkeypatch, **core_counts):
    nodes = [
        {"NodeID": node_id, "Alive": True, "Resources": {"CPU": core_count, "GPU": 1}}
        for node_id, core_count in core_counts.items()
    ]
    monkeypatch.setattr(ray, "nodes", lambda: nodes)


@pytest.fixture
def gpu_context(monkeypatch):
    """The state of a Ray worker whose task was assigned GPU 3, with mock hdsbench workers."""
    mock_nodes(monkeypatch, a=1)
    monkeypatch.setattr(ray, "get_runtime_context", lambda: MagicMock(get_node_id=lambda: "a"))
    monkeypatch.setattr(ray, "get_gpu_ids", lambda: [3])
    monkeypatch.setattr(remote_tasks, "WorkerPool", MagicMock())
    config = remote_tasks.ClusterSessionConfig(
        "test", CodeBundle(), digest_package("hdsbench"), Limits(), uses_gpus=True
    )
    return remote_tasks._NodeContext(config)


@pytest.mark.parametrize(
    "inherited_environment",
    [{"CUDA_VISIBLE_DEVICES": "0"}, {"HIP_VISIBLE_DEVICES": "0"}, {"ZE_AFFINITY_MASK": "0"}, {}],
    ids=["NVIDIA", "AMD", "Intel", "Apple"],
)
def test_worker_sees_only_its_tasks_gpu(inherited_environment, gpu_context, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(inherited_environment))
    assert gpu_context.setup == WorkerSetup("cuda:0", 1, None, "3")
    main_loop._set_visible_gpus(gpu_context.setup)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == os.environ["HIP_VISIBLE_DEVICES"] == "3"


def test_driver_error_marks_the_gpu_unusable(gpu_context):
    gpu_context.pool.fork().channel.receive.return_value = RuntimeError("The driver is too old")
    with pytest.raises(remote_tasks.UnusableGpuError, match="RuntimeError: The driver is too old"):
        gpu_context.get_node_info(gpu_context.setup)


def create_executor(monkeypatch, device, query_results):
    """An executor on a mock Ray, where each node's query returns or raises its result."""

    def create_query(label_selector, **_):
        return SimpleNamespace(remote=lambda _: label_selector[ray_executor.NODE_LABEL])

    def get_result(node_id):
        if isinstance(result := query_results[node_id], Exception):
            raise ray.exceptions.RayTaskError("query_node", "", result)
        return result

    monkeypatch.setattr(ray_executor, "connect_to_cluster", MagicMock())
    monkeypatch.setattr(ray_executor, "_remote_query_node", SimpleNamespace(options=create_query))
    monkeypatch.setattr(ray_executor, "_remote_run_jobs", MagicMock())
    monkeypatch.setattr(ray, "put", lambda value: value)
    monkeypatch.setattr(ray, "wait", lambda references, timeout: (references[:1], references[1:]))
    monkeypatch.setattr(ray, "get", get_result)
    return ray_executor.RayExecutor(CodeBundle(), device, Limits(), None)


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_mixed_cluster_uses_only_the_nodes_with_usable_gpus(device, monkeypatch, capsys):
    mock_nodes(monkeypatch, apple=2, rocm=8)
    results = {
        "apple": remote_tasks.UnusableGpuError("On apple: no CUDA"),
        "rocm": "rocm environment",
    }
    executor = create_executor(monkeypatch, device, results)

    assert executor.get_environments() == ["rocm environment"]
    executor._start_task(ray_executor._RayTask(None, None, {}, "rocm environment"))

    ray_executor._remote_run_jobs.options.assert_called_once_with(
        num_cpus=8, num_gpus=1, label_selector={ray_executor.NODE_LABEL: "!in(apple)"}
    )
    assert capsys.readouterr().err.count("On apple: no CUDA") == 1


def test_non_gpu_query_error_does_not_fall_back_to_cpus(monkeypatch):
    mock_nodes(monkeypatch, a=1)
    executor = create_executor(monkeypatch, "auto", {"a": ImportError("different hdsbench")})
    with pytest.raises(UsageError, match=r"cannot run hdsbench.*different hdsbench"):
        executor.get_environments()
    assert executor._resources.resource_name == "GPU"
