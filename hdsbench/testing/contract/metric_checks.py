"""Contract checks of a metric."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hdsbench.registry.specs import Metric
from hdsbench.testing.contract.check_result import CheckResult, ContractViolationError, run_check


def check_metric(metric: Metric) -> Iterator[CheckResult]:
    yield run_check(f"metric {metric.name}", "right beats wrong", partial(check_direction, metric))


def check_direction(metric: Metric) -> None:
    improvements = []
    for class_count in (2, 3):
        labels = np.arange(12) % class_count
        logits_by_class = 3 * np.eye(class_count)
        try:
            correct_score = metric.score(labels, logits_by_class[labels])
            incorrect_score = metric.score(labels, logits_by_class[(labels + 1) % class_count])
        except ValueError as error:
            reason = str(error)
        else:
            improvements.append((correct_score - incorrect_score) * metric.sign)
    if not improvements:
        raise ContractViolationError(
            f"It is defined neither for two classes nor for three: {reason}"
        )
    if min(improvements) <= 0:
        raise ContractViolationError(
            "Correct predictions score no better than incorrect ones. Check that "
            f"higher_is_better={metric.higher_is_better} is intended."
        )
