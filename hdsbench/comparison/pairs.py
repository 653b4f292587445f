"""Matching of the records of two leaderboards, and collection of their changes."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from hdsbench.comparison.accuracy import find_score_changes
from hdsbench.comparison.changes import Change, ChangeStatus, Thresholds
from hdsbench.comparison.costs import compare_memory, find_time_changes
from hdsbench.results.labels import format_model_label
from hdsbench.results.record import Record
from hdsbench.results.store import label_definitions, select_latest_records

ABSENT = "absent"


def find_changes(
    base: Iterable[Record], new: Iterable[Record], thresholds: Thresholds
) -> list[Change]:
    base_groups, new_groups = _group_by_identity(base), _group_by_identity(new)
    matches = [
        match
        for identity, records in base_groups.items()
        for match in _match_metrics(records, new_groups.get(identity, []))
    ]
    matched_ids = {id(record) for _, matched in matches for record in matched}
    new_records = [record for records in new_groups.values() for record in records]
    added = [record for record in new_records if id(record) not in matched_ids]
    changes = [Change(r, "status", "status", ABSENT, r.status, "new") for r in added]
    finished = []
    for candidates, matched in matches:
        if not matched:
            changes.append(
                _create_missing_pair_change(_find_base_record(candidates, None), new_records, added)
            )
        for record in matched:
            base_record = _find_base_record(candidates, record)
            changes += _find_status_changes(base_record, record)
            if not (base_record.failure or record.failure):
                finished.append((base_record, record))
    if math.isfinite(thresholds.accuracy):
        changes += find_score_changes(finished, thresholds.accuracy)
    for pair in finished:
        if math.isfinite(thresholds.time):
            changes += find_time_changes(*pair, thresholds.time)
        if math.isfinite(thresholds.memory):
            changes.append(compare_memory(*pair, thresholds.memory))
    return changes


def _group_by_identity(records: Iterable[Record]) -> dict[Hashable, list[Record]]:
    """Group the latest records so that a group varies only in hardware and main metric."""
    grouped: dict[Hashable, list[Record]] = defaultdict(list)
    for record in label_definitions(select_latest_records(records)):
        identity = _get_pair_names(record), record.dataset.fingerprint, record.table_key
        grouped[identity].append(record)
    return grouped


def _match_metrics(
    base: Sequence[Record], new: Sequence[Record]
) -> Iterator[tuple[list[Record], list[Record]]]:
    """For each main metric of `base`, yield its base records and the matching new records.

    If `new` has no record with that main metric, its records with a main metric that `base` lacks
    are matched instead.
    """
    base_metrics = dict.fromkeys(record.dataset.metric for record in base)
    replacements = [record for record in new if record.dataset.metric not in base_metrics]
    for metric in base_metrics:
        candidates = [record for record in base if record.dataset.metric == metric]
        matched = [record for record in new if record.dataset.metric == metric]
        yield candidates, matched or replacements


def _get_pair_names(record: Record) -> tuple[str, str]:
    return format_model_label(record), record.dataset.name


def _find_base_record(candidates: Sequence[Record], record: Record | None) -> Record:
    """Prefer the hardware of `record`, then a successful record, then the last requested."""
    hardware = record and record.hardware.identity
    return max(
        candidates, key=lambda r: (r.hardware.identity == hardware, not r.failure, r.asked_at)
    )


def _create_missing_pair_change(
    base: Record, new: Sequence[Record], added: Sequence[Record]
) -> Change:
    candidates = [*added, *(r for r in new if r.dataset.metric != base.dataset.metric)]
    names = _get_pair_names(base)
    similar_record = next(
        (record for record in candidates if _get_pair_names(record) == names), None
    )
    note = (
        f"present only with {_format_differences(base, similar_record)}" if similar_record else ""
    )
    verdict: ChangeStatus = "changed" if base.failure else "regression"
    return Change(base, "status", "status", base.status, ABSENT, verdict, note)


def _format_differences(base: Record, new: Record) -> str:
    base_options = base.protocol.model_dump() | base.limits.model_dump()
    new_options = new.protocol.model_dump() | new.limits.model_dump()
    differences = ["other data"] if base.dataset.fingerprint != new.dataset.fingerprint else []
    differences += [
        f"{name}={value}" for name, value in new_options.items() if base_options.get(name) != value
    ]
    if base.dataset.metric != new.dataset.metric:
        differences.append(f"metric={new.dataset.metric}")
    return ", ".join(differences)


def _find_status_changes(base: Record, new: Record) -> Iterator[Change]:
    verdict: ChangeStatus = "same"
    if base.status != new.status:
        verdict = "regression" if not base.failure else "changed" if new.failure else "improvement"
    reason = new.failure.reason if new.failure else ""
    yield Change(new, "status", "status", base.status, new.status, verdict, reason)
    if base.dataset.metric != new.dataset.metric:
        metrics = base.dataset.metric, new.dataset.metric
        yield Change(new, "accuracy", "main metric", *metrics, "changed")
    if base.engine and new.engine and base.engine.name != new.engine.name:
        names, fallbacks = (base.engine.name, new.engine.name), "; ".join(new.engine.fallbacks)
        if base.hardware.device == new.hardware.device:
            yield Change(new, "time", "engine", *names, "changed", fallbacks)
