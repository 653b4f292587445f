"""Drivers that are interrupted or killed, that share a leaderboard, or that run many pairs."""

import os
import random
import signal
import subprocess
import time
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

from hdsbench.results.store import Store
from helpers.commands import (
    COMMAND,
    FAULTY_PLUGIN,
    STUB_PLUGIN,
    has_exited,
    read_records_by_model,
    wait_until,
)

pytestmark = pytest.mark.faults

STUB_OPTIONS = ["--plugin", STUB_PLUGIN, "--runs", "2", "--device", "cpu"]
ALL_STUB_PAIRS = [*STUB_OPTIONS, "--models", "stubs", "--datasets", "rings"]
KILL_COUNT = int(os.environ.get("KILLS", 3))


class Launcher:
    """Starts drivers with a unique environment variable, which identifies their descendants."""

    def __init__(self, output_directory):
        self.output_directory = output_directory
        self._tag = {"STARTED_BY": uuid.uuid4().hex}

    def start_driver(self, *arguments, **variables):
        return subprocess.Popen(
            [*COMMAND, "run", *arguments, "--out", self.output_directory, "--quiet"],
            env=os.environ | self._tag | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.DEVNULL,
            # A test run in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def list_live_processes(self):
        """Return the drivers and their descendants, including orphans."""
        return [
            process
            for process in psutil.process_iter(["environ"], ad_value={})
            if self._tag.items() <= process.info["environ"].items() and not has_exited(process)
        ]


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def launcher(output_directory):
    yield (launcher := Launcher(output_directory))
    for process in launcher.list_live_processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()


def read_records_by_pair(directory):
    store = Store(directory)
    assert store.read_errors == []
    return {
        f"{record.model.name} {record.dataset.name}": record for record in store.records.values()
    }


def wait_for_more_records(directory, record_count):
    wait_until(lambda: len(read_records_by_pair(directory)) > record_count)


def test_random_kills_lose_no_record_repeat_no_fit_and_leak_nothing(
    launcher, output_directory, tmp_path
):
    fit_log, rng, previous_records = tmp_path / "fits", random.Random(0), {}
    for attempt in range(KILL_COUNT + 1):
        fit_log.write_text("")
        driver = launcher.start_driver(
            *ALL_STUB_PAIRS, FIT_LOG=fit_log, DATASET_COUNT=2 * KILL_COUNT
        )
        if attempt == KILL_COUNT:
            assert driver.wait(120) == 0
        else:
            if attempt % 3 < 2:
                wait_for_more_records(output_directory, len(previous_records))
                time.sleep(rng.uniform(0, 0.3))
            else:  # Every third kill comes during start-up.
                time.sleep(rng.uniform(0, 3))
            driver.kill()
            assert driver.wait() == -signal.SIGKILL
        wait_until(lambda: not launcher.list_live_processes())
        records = read_records_by_pair(output_directory)
        fit_counts = Counter(fit_log.read_text().splitlines())
        assert {pair: records[pair] for pair in previous_records} == previous_records
        assert fit_counts.keys().isdisjoint(previous_records)
        assert all(fit_counts[pair] == 2 for pair in records.keys() - previous_records)
        previous_records = records
    assert list(pd.read_csv(output_directory / "results.csv").status) == ["ok"] * 8 * KILL_COUNT
    assert not list(Path(os.environ["HDSBENCH_CACHE"]).glob("precomputed-*"))


@pytest.mark.parametrize(
    ("signal_number", "expected_exit_code"),
    [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)],
    ids=["SIGINT", "SIGKILL"],
)
def test_hanging_worker_exits_with_its_driver_and_gets_no_record(
    signal_number, expected_exit_code, launcher, output_directory, tmp_path
):
    (pid_file := tmp_path / "pid").touch()
    options = ["--plugin", FAULTY_PLUGIN, "--datasets", "karate", "--runs", "2", "--epochs", "5"]
    driver = launcher.start_driver(*options, "--models", "tiny,hangs", PID_FILE=pid_file)

    def is_worker_hanging():
        pid = int(pid_file.read_text() or -1)
        return pid in [process.pid for process in launcher.list_live_processes()]

    wait_until(lambda: read_records_by_model(output_directory) and is_worker_hanging())
    driver.send_signal(signal_number)
    assert driver.wait(60) == expected_exit_code
    wait_until(lambda: not launcher.list_live_processes())
    assert list(read_records_by_model(output_directory)) == ["tiny"]
    assert (output_directory / "index.html").exists() == (signal_number == signal.SIGINT)


def test_plugin_that_hangs_on_import_leaves_no_fork_server(launcher, tmp_path):
    (plugin := tmp_path / "hanging.py").write_text(
        "import os, time\nopen(f'{__file__}.{os.getpid()}', 'w')\ntime.sleep(600)"
    )
    driver = launcher.start_driver("--plugin", plugin)
    wait_until(lambda: len(list(tmp_path.glob("hanging.py.*"))) == 2)
    assert len(launcher.list_live_processes()) == 3  # The driver, the zygote and the fork server.
    driver.kill()
    wait_until(lambda: not launcher.list_live_processes())


def test_concurrent_drivers_both_appear_in_the_leaderboard(launcher, output_directory):
    drivers = [
        launcher.start_driver(*STUB_OPTIONS, "--models", models, "--datasets", "rings")
        for models in ("stub-0,stub-1,stub-2", "stub-2,stub-3")
    ]
    assert [driver.wait(120) for driver in drivers] == [0, 0]
    keys = sorted(record.key for record in read_records_by_pair(output_directory).values())
    assert len(keys) == 12
    assert sorted(pd.read_csv(output_directory / "results.csv", dtype=str).key) == keys
    assert not list(output_directory.rglob(".*"))


@pytest.mark.slow
@pytest.mark.long
def test_500_pairs_leak_no_memory_descriptors_or_processes(launcher, output_directory):
    """Each dataset is 2 MB, so retaining the datasets or the jobs would exceed the bound."""
    driver = launcher.start_driver(*ALL_STUB_PAIRS, MODEL_COUNT=10, DATASET_COUNT=50)
    driver_process, samples = psutil.Process(driver.pid), []
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            if 50 <= (record_count := len(list(output_directory.glob("records/*.json")))) < 500:
                (zygote,) = driver_process.children()
                processes = [driver_process, zygote, *zygote.children()]
                rss = sum(process.memory_info().rss for process in processes)
                descriptor_count = sum(process.num_fds() for process in processes)
                descendant_count = len(driver_process.children(recursive=True))
                samples.append((record_count, rss, descriptor_count, descendant_count))
        time.sleep(0.1)
    assert driver.returncode == 0
    assert len(read_records_by_pair(output_directory)) == 500
    table = pd.DataFrame(samples, columns=["records", "rss", "descriptors", "descendants"])
    early, late = table[table.records < 100].median(), table[table.records >= 450].median()
    print(early, late)
    assert late.rss - early.rss < 20e6
    assert late.descriptors <= early.descriptors + 4
    assert table.descendants.max() <= 4  # The zygote, the fork server and two workers.
