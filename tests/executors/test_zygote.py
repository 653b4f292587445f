"""Runs in one driver process share a zygote, and still see the driver's current state."""

import os
import sys

import pytest

import hdsbench
from hdsbench.executors.worker_pool import WorkerPool
from hdsbench.messages import CodeBundle


def get_zygote_pid():
    pool = WorkerPool(CodeBundle())
    try:
        return pool.fork().server.process.ppid()
    finally:
        pool.stop()


def test_the_zygote_is_reused_until_a_library_is_installed(tmp_path, monkeypatch):
    (site_packages := tmp_path / "site-packages").mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(site_packages)])
    first_pid = get_zygote_pid()
    monkeypatch.setenv("HDSBENCH_CACHE", str(tmp_path))
    assert get_zygote_pid() == first_pid

    (site_packages / "library.py").touch()
    assert get_zygote_pid() != first_pid


def test_a_changed_environment_variable_starts_a_new_zygote(monkeypatch):
    first_pid = get_zygote_pid()
    monkeypatch.setenv("MKL_VERBOSE", "0")
    assert get_zygote_pid() != first_pid


@pytest.mark.parametrize("name", ["first", "second"])
def test_a_worker_has_the_current_directory_and_environment(name, tmp_path, monkeypatch):
    class ReportsProcessState:
        def __init__(self, in_features, out_features):
            raise hdsbench.Unsupported(f"{os.path.realpath('.')} {os.environ['HDSBENCH_TEST']}")

        def fit(self, graph, supervision): ...

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HDSBENCH_TEST", name)
    table = hdsbench.run(ReportsProcessState, "karate", runs=1, device="cpu", quiet=True)
    assert table.reason[0] == f"{tmp_path.resolve()} {name}"
