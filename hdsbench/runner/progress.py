"""Progress on standard error: a line for each pair and, in a terminal, a live bar."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from hdsbench.formatting import pluralize
from hdsbench.messages import Progress, ResourceRequest
from hdsbench.results.labels import format_pair_label, format_score_cell
from hdsbench.results.record import Record


class ProgressReporter:
    """With `quiet`, only warnings and tracebacks are printed."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._quiet = quiet
        self._finished_count = self._total_count = 0
        self._status_by_pair: dict[str, str] = {}
        self._started_at = time.monotonic()
        self._live = Live(console=self._console, transient=True, get_renderable=self._render_status)

    def print_warning(self, message: str) -> None:
        self._console.print(message, style="yellow", soft_wrap=True)

    def report_start(self, model_count: int, dataset_count: int, devices: Iterable[str]) -> None:
        self._total_count = model_count * dataset_count
        hardware = " and ".join(
            f"{count} × {name}" if count > 1 else name for name, count in Counter(devices).items()
        )
        self._print_line(
            f"{model_count} × {dataset_count} pairs of model and dataset on {hardware}"
        )

    def report_dataset(self, dataset: str, summary: str) -> None:
        self._print_line(f"{dataset}: {summary}", "bold")

    def print_tracebacks(self, records: Iterable[Record]) -> None:
        tracebacks = (
            failure.traceback
            for record in records
            for failure in (record.failure, *record.failed_trials[:1])
            if failure and failure.status == "error"
        )
        for traceback in dict.fromkeys(filter(None, tracebacks)):
            self._console.print(f"\n{traceback}", end="", soft_wrap=True)

    def show_bar(self) -> None:
        if self._console.is_terminal and not self._quiet:
            self._live.start()

    def hide_bar(self) -> None:
        self._live.stop()

    def report_job_progress(self, record: Record, progress: Progress | ResourceRequest) -> None:
        if isinstance(progress, ResourceRequest):
            self._status_by_pair.pop(format_pair_label(record), None)
            return
        status = progress.phase
        if progress.finished_runs or progress.epoch:
            status = f"{progress.finished_runs}/{record.protocol.runs} runs done"
        if progress.epoch:
            status += f", epoch {progress.epoch}"
        self._status_by_pair[format_pair_label(record)] = status

    def report_search_progress(self, record: Record, finished_count: int) -> None:
        status = f"{finished_count}/{record.protocol.trials} trials done"
        self._status_by_pair[format_pair_label(record)] = status

    def report_search_end(self, record: Record) -> None:
        self._status_by_pair[format_pair_label(record)] = "running the selected settings"

    def _render_status(self) -> Group:
        bar = Table.grid(padding=(0, 1))
        elapsed = timedelta(seconds=round(time.monotonic() - self._started_at))
        count = f"{self._finished_count}/{self._total_count} pairs, {elapsed}"
        bar.add_row(ProgressBar(self._total_count, self._finished_count, width=30), count)
        lines = (f"{pair}: {status}" for pair, status in self._status_by_pair.copy().items())
        return Group(bar, *(Text(line, "dim") for line in lines))

    def report_record(self, record: Record, is_cached: bool) -> None:
        self._finished_count += 1
        self._status_by_pair.pop(format_pair_label(record), None)
        count = f"[{self._finished_count:>{len(str(self._total_count))}}/{self._total_count}]"
        line = f"{count} {format_pair_label(record)}: {_format_outcome(record, is_cached)}"
        if is_cached:
            line += " (stored)"
        self._print_line(line, "red" if record.failure else "dim" if is_cached else None)

    def report_rerun(self, source_record: Record, record: Record) -> None:
        score = format_score_cell(source_record)
        self._print_line(f"The record has {score}, on {source_record.hardware.identity}.")
        if record.model.source != source_record.model.source:
            self.print_warning(
                f"The files of {record.model.name} differ from those used for the record."
            )

    def report_omitted_models(self, reasons: Mapping[str, str]) -> None:
        """`reasons` gives, by model name, why a group member is not run on the current dataset."""
        self._total_count -= len(reasons)
        for reason in dict.fromkeys(reasons.values()):
            names = ", ".join(name for name in reasons if reasons[name] == reason)
            self._print_line(f"Omitted ({reason}): {names}", "dim")

    def report_skipped_pairs(self, pair_count: int, reason: str) -> None:
        self._finished_count += pair_count
        self._print_line(reason, "red")

    def _print_line(self, line: str, style: str | None = None) -> None:
        if not self._quiet:
            self._console.print(line, style=style, soft_wrap=True)


def _format_outcome(record: Record, is_cached: bool) -> str:
    if record.failure:
        return f"{record.status}: {record.failure.reason}"
    outcome = format_score_cell(record)
    if not is_cached:
        outcome += f" in {record.fit_seconds:.1f} s"
        if record.trials and not record.trials_from:
            trials = pluralize(len(record.trials), "trial")
            outcome += f", after {trials} in {record.search_seconds:.1f} s"
    if failed_count := len(record.failed_trials):
        outcome += f"; {pluralize(failed_count, 'trial')} failed"
    return outcome
