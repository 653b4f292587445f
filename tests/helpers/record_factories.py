"""Records and leaderboards with synthetic scores, for the tests of reports. Imports no torch."""

import html
import re
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import sha256
from itertools import count
from pathlib import Path

import numpy as np

import hdsbench
from hdsbench.analysis.result_table import ResultTable
from hdsbench.report.leaderboard import open_leaderboard, write_leaderboard
from hdsbench.report.text import format_for_terminal
from hdsbench.results.record import Record
from hdsbench.results.store import read_record

FORMAT_1_LEADERBOARD = Path(__file__).parents[1] / "results" / "format-1"
OOM_FAILURE = {"status": "oom", "reason": "out of memory in precompute", "phase": "precompute"}
MARKUP_INJECTION = (
    "=1|<img src=x onerror=alert(1)>*a*[b](c)`d` &amp; _g_ \\input{x} 5% $#~^ </script> é日本"
)
_serial_numbers = count()


@cache
def _load_template_record():
    return read_record(next(FORMAT_1_LEADERBOARD.glob("records/karate.gcn.*")))


def create_record(model="gcn", dataset="karate", scores=(80.0, 90.0), **overrides):
    """Return a copy of a stored record with the specified names and one run per score.

    A keyword overrides a field, and a dict is merged into it, as in `protocol={"seed": 1}`. Use
    `model_info` and `dataset_info` for the fields `model` and `dataset`.
    """
    fields = _load_template_record().model_dump()
    fields["model"]["name"], fields["dataset"]["name"] = model, dataset
    fields["dataset"]["fingerprint"] = sha256(dataset.encode()).hexdigest()[:16]
    fields["runs"] = [
        fields["runs"][0] | {"test": {"accuracy": score}, "split": f"random-{i}"}
        for i, score in enumerate(scores)
    ]
    serial = next(_serial_numbers)
    fields["key"] = f"{serial:016x}"
    fields["asked_at"] = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=serial)
    for keyword, value in overrides.items():
        name = keyword.removesuffix("_info")
        fields[name] = (fields[name] or {}) | value if isinstance(value, dict) else value
    return Record.model_validate(fields)


def mark_one_class_runs(record, run_count=None):
    """Return a copy whose first `run_count` runs, by default all, predict one class."""
    marked_runs = [
        run.model_copy(update={"predicts_one_class": True}) for run in record.runs[:run_count]
    ]
    return record.model_copy(update={"runs": marked_runs + record.runs[len(marked_runs) :]})


def create_failed_record(
    model, dataset="karate", status="oom", reason=OOM_FAILURE["reason"], **overrides
):
    failure = OOM_FAILURE | {"status": status, "reason": reason}
    return create_record(model, dataset, [], failure=failure, cost=None, engine=None, **overrides)


def create_record_grid(model_count, dataset_count, run_count=10, seed=0):
    """Return a record for every pair. Expected score and cost increase with the model's index."""
    rng, records = np.random.default_rng(seed), []
    models = ["mlp", *(f"model-{index}" for index in range(1, model_count))]
    for dataset_index in range(dataset_count):
        dataset = f"data-{dataset_index}"
        statistics = _load_template_record().dataset.statistics | {"homophily": rng.random()}
        dataset_info = {"statistics": statistics}
        for model_index, model in enumerate(models):
            cost_factor = (1 + model_index) * rng.lognormal(0, 0.5)
            cost = {
                "epoch_seconds": [cost_factor / 100],
                "peak_memory_bytes": int(1e7 * cost_factor * rng.lognormal()),
            }
            mean = 60 + 20 * model_index / model_count + rng.normal(0, 3)
            scores = mean + rng.normal(0, 1, run_count)
            records.append(
                create_record(model, dataset, scores, cost=cost, dataset_info=dataset_info)
            )
    return records


def create_failure_records():
    """Return records that cover every status, and names that contain markup."""
    statuses = ["oom", "timeout", "diverged", "error", "unsupported"]
    records = [
        create_failed_record(f"is-{status}", f"data-{index}", status, f"why {status}")
        for status in statuses
        for index in range(2)
    ]
    records += [
        create_failed_record(MARKUP_INJECTION, "data-0", "error", f"{MARKUP_INJECTION}\n# heading"),
        create_record(MARKUP_INJECTION, MARKUP_INJECTION),
    ]
    records += [
        create_record(model, MARKUP_INJECTION, [70.0, 75.0])
        for model in ("mlp", "model-1", "model-2")
    ]
    return [*create_record_grid(3, 3), *records]


def create_leaderboard(directory, records):
    store = open_leaderboard(directory)
    for record in records:
        store.add(record)
    write_leaderboard(directory, store)
    return {path.name: path.read_text("utf-8") for path in directory.glob("*.*")}


def render_outputs(records, directory, baseline=None):
    """Return the documents and text exports by file name, and the terminal output as "terminal"."""
    create_leaderboard(directory, records)
    page, *exports = hdsbench.make_report(directory, baseline=baseline, formats="json,tex")
    outputs = {path.name: path.read_text("utf-8") for path in [directory / "README.md", *exports]}
    markup = re.sub(r"(?s)<(style|script)>.*?</\1>", "", page.read_text("utf-8"))
    text = format_for_terminal(ResultTable(records, baseline), 500)
    return outputs | {"index.html": html.unescape(markup), "terminal": text}
