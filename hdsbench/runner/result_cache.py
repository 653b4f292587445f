"""Looks up stored records that make running a pair unnecessary."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hdsbench.config import RunConfig
from hdsbench.results.record import Record
from hdsbench.results.store import Store, select_latest_records
from hdsbench.runner.dependencies import DependencyResolver


class CacheQuery(NamedTuple):
    """A pair's record without results for one type of hardware, and that hardware's resolver."""

    template: Record
    resolver: DependencyResolver


def find_cached_records(
    store: Store, queries: Sequence[CacheQuery], config: RunConfig
) -> Iterator[Record]:
    """Yield each query's stored record, if it is cacheable and its dependencies are unchanged."""
    if config.force:
        return
    for template, resolver in queries:
        candidates = store.find_by_request(template)
        current = (record for record in candidates if resolver.is_current(record.dependencies))
        if (record := next(current, None)) and is_cacheable(record):
            yield record


def load_cached_record(
    store: Store, queries: Sequence[CacheQuery], config: RunConfig
) -> Record | None:
    """Return a cached record with refreshed metadata, unless requested predictions are missing."""
    for record in find_cached_records(store, queries, config):
        needs_predictions = config.save_predictions and not record.failure
        if not needs_predictions or store.get_predictions_path(record).exists():
            return _refresh_metadata(store, record, queries[0].template)
    return None


def _refresh_metadata(store: Store, record: Record, template: Record) -> Record:
    # Descriptive fields are not part of the key, so they are updated from the current plugins.
    changes = {name: getattr(template, name) for name in ("model", "dataset", "published")}
    if record not in select_latest_records(store.find_by_pair(record)):
        # The code was reverted, so this record becomes the one that the leaderboard shows.
        changes["asked_at"] = template.asked_at
    if (refreshed := record.model_copy(update=changes)) != record:
        store.add(refreshed)
    return refreshed


def has_known_sources(record: Record) -> bool:
    return None not in (record.model.source, *(metric.source for metric in record.metrics.values()))


def is_cacheable(record: Record) -> bool:
    """Return whether running the pair again would reproduce `record`."""
    if not has_known_sources(record):
        return False
    if record.failure and record.status == "oom":
        # Unless it hit --memory-limit, other processes may have caused the failure.
        limit = record.limits.memory_bytes
        return limit is not None and record.failure.limit_bytes == limit
    return record.status != "error"
