import json
import os
import shutil

import pandas as pd
import pytest

import hdsbench
from hdsbench.report.leaderboard import open_leaderboard, write_leaderboard
from hdsbench.results.store import Store, read_record, select_latest_records
from helpers.record_factories import FORMAT_1_LEADERBOARD, create_record


@pytest.mark.parametrize(
    ("release", "statuses"),
    [
        ("format-1", {"ok": 2, "diverged": 1, "oom": 1}),
        ("release-0.4", {"ok": 5, "unsupported": 1, "timeout": 1, "oom": 1, "error": 1}),
    ],
)
def test_all_records_of_a_released_leaderboard_load(release, statuses, tmp_path):
    """The first release and 0.4 wrote these files. They are never regenerated."""
    original_directory = FORMAT_1_LEADERBOARD.with_name(release)
    copy_directory = tmp_path / "leaderboard"
    for path in original_directory.glob("records/*.json"):
        content = json.loads(path.read_bytes())
        assert read_record(path).model_dump(mode="json", exclude_unset=True) == content
    shutil.copytree(original_directory, copy_directory)
    write_leaderboard(copy_directory, store := open_leaderboard(copy_directory))
    assert pd.read_csv(copy_directory / "results.csv").status.value_counts().to_dict() == statuses
    assert set(hdsbench.compare(original_directory, copy_directory).verdict) == {"same"}
    for csv_path in original_directory.glob("*.csv"):
        expected = pd.read_csv(csv_path)
        actual = pd.read_csv(copy_directory / csv_path.name)
        pd.testing.assert_frame_equal(actual[expected.columns], expected)
    prediction_files = {
        store.get_predictions_path(record).name for record in store.records.values()
    }
    assert {path.name for path in original_directory.glob("predictions/*")} <= prediction_files


def test_corrupt_and_newer_records_are_reported_and_skipped(tmp_path):
    valid_record = create_record()
    open_leaderboard(tmp_path).add(valid_record)
    (tmp_path / "records" / "truncated.json").write_text(valid_record.model_dump_json()[:100])
    (tmp_path / "records" / "newer.json").write_text('{"format": 2}')
    store = Store(tmp_path)
    assert list(store.records.values()) == [valid_record]
    newer_format_error, truncated_error = store.read_errors
    assert "truncated.json" in truncated_error
    assert "newer.json" in newer_format_error
    assert "upgrade hdsbench" in newer_format_error


def test_a_failed_write_keeps_the_old_record(tmp_path, monkeypatch):
    store, old = open_leaderboard(tmp_path), create_record()
    store.add(old)

    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        store.add(old.model_copy(update={"fit_seconds": 1.0}))
    assert [read_record(path) for path in (tmp_path / "records").iterdir()] == [old]


def test_only_newer_code_supersedes_a_record():
    old = create_record()
    others = [
        create_record(model_info={"variant": {"hidden": 64}}),
        create_record(dataset_info={"fingerprint": "other"}),
        create_record(protocol={"runs": 1}),
        create_record(limits={"memory_bytes": 1}),
        create_record(hardware={"name": "another"}),
    ]
    edited = create_record(model_info={"source": "edited"})
    assert select_latest_records([edited, *others, old]) == [edited, *others]
