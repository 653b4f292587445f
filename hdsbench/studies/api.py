"""`hdsbench.study`, and the step that it shares with the command line."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import pandas as pd

from hdsbench import defaults
from hdsbench.errors import UsageError, ignore_expected_warnings
from hdsbench.registry.registry import Registry
from hdsbench.registry.user_objects import Datasets, Models
from hdsbench.runner.api import start_executor
from hdsbench.runner.request import RunRequest
from hdsbench.studies.experiment import Experiment
from hdsbench.studies.result import STYLE, Findings


class StudyOutput(NamedTuple):
    findings: Findings
    files: list[Path]
    has_errors: bool


def study(
    name: str,
    models: Models | None = None,
    datasets: Datasets | None = None,
    *,
    out: str | Path = defaults.STUDIES_OUT,
    quiet: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Run a study, and write its tables and figure to `out`.

    Args:
        name: A registered study. `hdsbench list` shows them.
        models: Models as in `run`. By default the study's.
        datasets: Datasets as in `run`. By default the study's.
        out: The output directory. The records of the pairs are stored in `out`/board.
        quiet: Show no progress.
        **options: Other options of `run`.

    Returns:
        The study's main table.

    Raises:
        UsageError: A name, option or setting is invalid, or the study accepts no `models`.
        DataError: A dataset failed to download or load.
    """
    return run_study(name, models, datasets, out=Path(out), quiet=quiet, **options).findings.table


def run_study(
    name: str,
    models: Models | None = None,
    datasets: Datasets | None = None,
    *,
    out: Path,
    **options: Any,
) -> StudyOutput:
    out = out.expanduser()
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is not a directory.")
    request = RunRequest.from_options(
        models=models or (), datasets=datasets or (), out=out / "board", **options
    )
    with (
        start_executor(request) as executor,
        matplotlib.rc_context(STYLE),
        warnings.catch_warnings(),
    ):
        ignore_expected_warnings()
        registry = Registry(request.plugin_files, request.user_models)
        spec = registry.studies.get(name)
        if models and spec.models is None:
            raise UsageError(f"The study {spec.name} takes no --models.")
        request = replace(
            request,
            models=request.models or [spec.models or ""],
            datasets=request.datasets or [spec.datasets],
        )
        experiment = Experiment(request, registry, executor)
        findings = spec.conduct(experiment)
        files = findings.write(out, spec.name)
    has_errors = any((table["status"] == "error").any() for table in experiment.results)
    return StudyOutput(findings, files, has_errors)
