"""The contents of the dialog that the page shows for one record."""

import shlex
from statistics import fmean

from hdsbench.analysis import significance
from hdsbench.analysis.dataset_results import (
    DatasetResults,
    get_samples,
    get_test_train_ratio,
    has_one_split,
)
from hdsbench.config import DEFAULTS, get_flag, get_recorded_options
from hdsbench.formatting import (
    format_bytes,
    format_number,
    format_settings,
    format_value,
    pluralize,
)
from hdsbench.report.display_tables import (
    COST_LABELS,
    ONE_CLASS_FLAG,
    ONE_CLASS_RULE,
    UNCONVERGED_FLAG,
    Cell,
    DisplayTable,
)
from hdsbench.results.labels import (
    format_model_label,
    format_one_class_warning,
    format_score_cell,
    format_unconverged_warning,
)
from hdsbench.results.record import Record
from hdsbench.results.summary import get_costs, is_development_set, is_unconverged


def format_record_fields(record: Record, results: DatasetResults) -> dict[str, str]:
    """Return the text of each field of the dialog, by label."""
    fields = {} if record.failure else _format_score_fields(record, results)
    for published in record.published:
        remarks = "; ".join(filter(None, [published.protocol, published.note]))
        suffix = f" ({remarks})" if remarks else ""
        fields[f"Published: {published.source}"] = f"{published.mean}{suffix}"
    if is_development_set(record):
        fields["Development set"] = "The model was developed on this data."
    if warning := format_unconverged_warning([record]):
        fields[f"Unconverged {UNCONVERGED_FLAG}"] = f"{warning}."
    if warning := format_one_class_warning(record):
        fields[f"One class {ONE_CLASS_FLAG}"] = f"{warning}; {ONE_CLASS_RULE}."
    fields["Tuning"] = _format_tuning(record)
    settings = record.runs[0].settings if record.runs else record.model.settings
    varying_names = _find_varying_settings(record)
    common_settings = {name: value for name, value in settings.items() if name not in varying_names}
    fields["Settings"] = format_settings(common_settings) or "See the runs."
    if costs := get_costs(record):
        fields["Costs"] = " · ".join(
            f"{label} {format_number(costs[name])}"
            for name, label in COST_LABELS.items()
            if costs[name] is not None
        )
    if engine := record.engine:
        concurrency = f", {engine.group_size} runs at a time" if engine.group_size > 1 else ""
        name = f"{engine.name}, specialised to the graph" if engine.specialized else engine.name
        fields["Engine"] = "; ".join([name + concurrency, *engine.fallbacks])
    memory = format_bytes(record.hardware.memory_bytes)
    fields["Hardware"] = f"{record.hardware.identity}, {memory}"
    versions = (f"{name} {version}" for name, version in record.versions.items() if name != "code")
    fields["Software"] = ", ".join(versions)
    fields["Date"] = f"{record.created_at:%Y-%m-%d}"
    return fields


def _format_score_fields(record: Record, results: DatasetResults) -> dict[str, str]:
    metric, model = record.dataset.metric, format_model_label(record)
    runs = pluralize(len(record.runs), "run")
    fields = {f"Test {metric}": f"{format_score_cell(record)} over {runs}"}
    if len(values := list(get_samples(record, metric).values())) > 1:
        mean = fmean(values)
        half_width = significance.compute_ci_half_width(values, get_test_train_ratio(record))
        scope = "seeds on one split" if has_one_split(record) else "splits, allowing for overlap"
        low, high = mean - half_width, mean + half_width
        if record.metrics[metric].unit == "%" and 0 <= min(values) <= max(values) <= 100:
            low, high = max(low, 0), min(high, 100)
        interval = f"{low:.4g} to {high:.4g}"
        fields[f"{1 - significance.ALPHA:.0%} interval"] = f"{interval}, over {scope}"
    comparison = results.compare_models()
    if model in comparison.gaps and results.records[model] is record:
        verdict = comparison.get_relation(model).replace("tied", "not shown to differ").capitalize()
        fields[f"Against {comparison.reference}"] = (
            f"{verdict}: the gap is {abs(comparison.gaps[model]):.3g}, "
            f"and the margin for p < {significance.ALPHA} is {comparison.margin:.3g}"
        )
    elif comparison.untested_reason:
        fields["Significance"] = f"Not tested: {comparison.untested_reason}"
    other_metrics = (name for name in record.metrics if name != metric)
    if texts := [f"{name} {format_score_cell(record, name)}" for name in other_metrics]:
        fields["Other metrics"] = " · ".join(texts)
    return fields


def _format_tuning(record: Record) -> str:
    if not record.protocol.trials:
        return "None"
    text = f"{len(record.trials)} of {pluralize(record.protocol.trials, 'trial')}"
    if record.failed_trials:
        text += f", of which {len(record.failed_trials)} failed"
    if record.trials:
        text += f", in {format_number(record.search_seconds)} s"
    return text


def _find_varying_settings(record: Record) -> list[str]:
    """Return the names of the settings that differ between the runs."""
    first = record.runs[0].settings if record.runs else {}
    return [n for n in first if any(run.settings.get(n) != first[n] for run in record.runs)]


def create_runs_table(record: Record) -> DisplayTable:
    main_metric, varying_names = record.dataset.metric, _find_varying_settings(record)
    rows = []
    for run in record.runs:
        row = {"Split": run.split}
        for heading, scores in [("Validation", run.val), ("Test", run.test)]:
            row[heading] = f"{scores[main_metric]:.4g}" if main_metric in scores else "–"
        if run.predicts_one_class:
            row["Test"] += f" {ONE_CLASS_FLAG}"
        if run.training:
            row["Epoch"] = f"{run.training.best_epoch} of {run.training.epochs}"
        if is_unconverged(run, record.protocol):
            row["Epoch"] += f" {UNCONVERGED_FLAG}"
        if run.trial is not None:
            row["Trial"] = str(run.trial)
        rows.append(row | {name: format_value(run.settings.get(name)) for name in varying_names})
    return DisplayTable(list(rows[0]), [list(map(Cell, row.values())) for row in rows])


def format_commands(record: Record) -> list[str]:
    """Return the command that reproduces `record` and, if it was tuned, the one for its rerun."""
    model = record.model
    options = [("models", model.name), ("datasets", record.dataset.name)]
    options += record.dataset.options.items()
    for name, value in get_recorded_options(record).items():
        if value != getattr(DEFAULTS, name):
            options.append((name, _format_size(value) if name == "memory_limit" else str(value)))
    for name, value in model.variant.items():
        if name in model.settings:
            options.append(("settings", f"{model.name}.{name}={format_value(value)}"))
    # Only the device type, not its index, is valid on another machine.
    environment = [("device", record.hardware.device)]
    environment += [("plugins", name) for name in record.plugin_files]
    lines = [_format_command(["run"], [*options, *environment])]
    if record.trials:
        lines.append(_format_command(["rerun", f"records/{record.file_stem}.json"], environment))
    return lines


def _format_size(size: int) -> str:
    return f"{size // 10**9}GB" if size % 10**9 == 0 else f"{size / 10**6:.12g}MB"


def _format_command(arguments: list[str], options: list[tuple[str, str]]) -> str:
    flags = (word for name, value in options for word in (get_flag(name), value))
    return shlex.join(["hdsbench", *arguments, *flags])
