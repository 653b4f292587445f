"""Full and read-only disks, truncated files, and concurrent writers."""

import os
import shlex
import shutil
import subprocess
import threading

import pandas as pd
import pytest

import hdsbench
from hdsbench.report import leaderboard
from hdsbench.results.store import Store
from helpers.commands import COMMAND, STUB_PLUGIN
from helpers.record_factories import create_leaderboard, create_record

pytestmark = pytest.mark.faults

RUN_COMMAND = shlex.join([*COMMAND, "run", "--plugin", str(STUB_PLUGIN), "--models", "stubs"])
RUN_COMMAND += " --datasets rings --runs 2 --device cpu --out disk/out"


@pytest.fixture
def run_with_small_disk(tmp_path):
    """A function that runs a shell script with a private 32 kB file system mounted at `disk`."""
    (tmp_path / "disk").mkdir()

    def run_script(script):
        script = f"mount -t tmpfs -o size=32k small disk || exit\n{script}"
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    if not shutil.which("unshare") or run_script("").returncode:
        pytest.skip("needs a mount namespace")
    return run_script


def test_full_disk_leaves_valid_records_and_the_run_resumes(run_with_small_disk, tmp_path):
    result = run_with_small_disk(
        f"""{RUN_COMMAND} 2> full.txt; echo $? > full.code; cp -r disk/out full
        mount -o remount,size=9m disk; {RUN_COMMAND} && cp -r disk/out resumed"""
    )
    stderr = (tmp_path / "full.txt").read_text()
    assert (tmp_path / "full.code").read_text() == "1\n"
    assert "could not be written: No space left on device" in stderr
    assert "Traceback" not in stderr
    before, after = Store(tmp_path / "full"), Store(tmp_path / "resumed")
    assert 0 < len(before.records) < len(after.records) == 12
    assert result.stderr.count("(stored)") == len(before.records)
    assert not before.read_errors
    assert not list((tmp_path / "full").rglob(".*"))
    assert {key: after.records[key] for key in before.records} == before.records


def test_read_only_leaderboard_rejects_run_but_allows_compare(run_with_small_disk, tmp_path):
    create_leaderboard(tmp_path / "out", [create_record()])
    result = run_with_small_disk(
        f"""mkdir disk/out; cp -r out/records disk/out; mount -o remount,ro disk
        FIT_LOG=fits {RUN_COMMAND}; echo $?; {shlex.join(COMMAND)} compare disk/out disk/out"""
    )
    assert "--out disk/out is not writable" in result.stderr
    assert result.stdout == "2\nNo regression in 1 pair.\n"
    assert not (tmp_path / "fits").exists()


def test_only_truncated_files_are_regenerated(tmp_path, capsys):
    options = {"plugins": STUB_PLUGIN, "runs": 2, "out": tmp_path, "quiet": True}
    first_table = hdsbench.run("stubs", "ring-500", **options)
    truncated_path, empty_path, *intact_paths = sorted(tmp_path.glob("records/*.json"))
    for path, size in [(truncated_path, 900), (empty_path, 0), (tmp_path / "index.html", 9)]:
        os.truncate(path, size)
    stale_path, recent_path = (tmp_path / "records" / f".{digit * 32}.tmp" for digit in "01")
    stale_path.touch()
    recent_path.touch()
    os.utime(stale_path, (0, 0))
    intact_contents = [path.read_bytes() for path in intact_paths]

    second_table = hdsbench.run("stubs", "ring-500", **options)

    pd.testing.assert_frame_equal(second_table[["key", "mean"]], first_table[["key", "mean"]])
    assert capsys.readouterr().err.count("was skipped") == 2
    assert [path.read_bytes() for path in intact_paths] == intact_contents
    assert not Store(tmp_path).read_errors
    assert truncated_path.name not in (tmp_path / "index.html").read_text("utf-8")
    assert not stale_path.exists()
    assert recent_path.exists()


def test_slow_writer_does_not_overwrite_a_later_writer(tmp_path, monkeypatch):
    slow_store, fast_store = (
        leaderboard.open_leaderboard(tmp_path),
        leaderboard.open_leaderboard(tmp_path),
    )
    slow_store.add(shared_record := create_record("gcn"))
    fast_writer = threading.Thread(
        target=leaderboard.write_leaderboard, args=(tmp_path, fast_store)
    )
    create_tables = leaderboard.create_result_tables

    def create_tables_after_concurrent_write(*arguments):
        monkeypatch.undo()
        fast_store.add(create_record("mlp"))
        fast_store.add(shared_record.model_copy(update={"fit_seconds": 7.0}))
        fast_writer.start()
        fast_writer.join(0.5)
        return create_tables(*arguments)

    monkeypatch.setattr(leaderboard, create_tables.__name__, create_tables_after_concurrent_write)
    leaderboard.write_leaderboard(tmp_path, slow_store)
    fast_writer.join()
    assert sorted(pd.read_csv(tmp_path / "results.csv").model) == ["gcn", "mlp"]
    slow_store.refresh()
    assert slow_store.records[shared_record.key].fit_seconds == 7
