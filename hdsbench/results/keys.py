"""Cache keys of records. docs/leaderboards.md lists the fields that they cover."""

import json

from hdsbench.introspection.source_digest import compute_digest
from hdsbench.results.record import Dependencies, Record

# Earlier records lack these settings and were trained with these values, so the keys are equal.
_IMPLIED_SETTINGS = {"optimizer": "adam", "class_weight": None, "clip_grad_norm": None}


def compute_request_key(record: Record) -> str:
    """Hash all inputs that determine a result and are available before the pair runs."""
    settings = {
        name: value
        for name, value in record.model.settings.items()
        if (name, value) not in _IMPLIED_SETTINGS.items()
    }
    determinants = [
        record.format,
        record.versions.get("engine"),
        record.model.model_dump(include={"name", "variant", "source"}) | {"settings": settings},
        record.dataset.model_dump(include={"name", "fingerprint", "metric"}),
        {name: metric.model_dump() for name, metric in record.metrics.items()},
        # A field that a later release adds must leave the keys of earlier records unchanged.
        record.protocol.model_dump(exclude_defaults=True) | {"trials": record.protocol.trials},
        record.limits.model_dump(),
        record.hardware.identity,
        *filter(None, [record.trials_from, record.model.definition]),
    ]
    return compute_digest([json.dumps(determinants, sort_keys=True).encode()])


def attach_dependencies(record: Record, dependencies: Dependencies) -> Record:
    """Return `record` with `dependencies`, and with a key that covers them too."""
    key = compute_digest(
        [compute_request_key(record).encode(), dependencies.model_dump_json().encode()]
    )
    return record.model_copy(update={"key": key, "dependencies": dependencies})
