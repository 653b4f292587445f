"""The legend of a score table. It names only the tests that were run."""

from collections import defaultdict
from collections.abc import Iterator

from hdsbench.analysis.result_table import ResultTable
from hdsbench.analysis.significance import ALPHA
from hdsbench.report.display_tables import MARK_SYMBOLS


def format_legend(table: ResultTable, metric: str | None = None) -> str:
    """Return the legend for `metric`, by default the main metric, or "" if nothing is compared."""
    return " ".join(_generate_sentences(table, metric))


def _generate_sentences(table: ResultTable, metric: str | None) -> Iterator[str]:
    comparisons = {r.label: r.compare_models(metric) for r in table.dataset_results}
    test_names = dict.fromkeys(c.test.name for c in comparisons.values() if c.test)
    untested = defaultdict(list)
    for label, comparison in comparisons.items():
        if comparison.untested_reason:
            untested[comparison.untested_reason].append(label)
    if test_names:
        tied = f"{MARK_SYMBOLS['tied']} not shown to differ"
        if table.baseline:
            better = f"{MARK_SYMBOLS['better']} better than {table.baseline}"
            marks = f"{better}, {MARK_SYMBOLS['worse']} worse, {tied}"
        else:
            marks = f"{MARK_SYMBOLS['best']} best mean, {tied} from it"
        yield f"{marks} ({' or '.join(test_names)}, p < {ALPHA})."
    elif untested and not table.baseline:
        yield f"{MARK_SYMBOLS['best']} best mean."
    for reason, labels in untested.items():
        scope = "" if len(labels) == len(comparisons) else f" on {', '.join(labels)}"
        yield f"No significance test was run{scope}: {reason}."
