"""The result of a contract check, and the exceptions that determine it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from hdsbench.errors import Unsupported, format_exception_summary
from hdsbench.introspection.tracebacks import format_user_location, format_user_traceback


class ContractViolationError(Exception):
    """A plugin violates the contract. The message describes the violation and its typical fix."""


class CheckSkipped(Exception):
    """The check does not apply. The message gives the reason."""


@dataclass(frozen=True)
class CheckResult:
    subject: str
    check: str
    outcome: Literal["ok", "failed", "skipped", "note"]
    explanation: str = ""
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.subject}, {self.check}: {self.explanation}\n{self.traceback}".strip()


def run_check(subject: str, check: str, check_function: Callable[[], str | None]) -> CheckResult:
    """Call `check_function`. A string that it returns becomes a result with the outcome "note"."""
    try:
        note = check_function()
    except ContractViolationError as violation:
        return CheckResult(subject, check, "failed", str(violation))
    except CheckSkipped as reason:
        return CheckResult(subject, check, "skipped", str(reason))
    except Unsupported as reason:
        return CheckResult(subject, check, "skipped", f"it does not support the data: {reason}")
    except (Exception, SystemExit) as error:
        if not format_user_location(error) and isinstance(error, ValueError | TypeError):
            return CheckResult(subject, check, "failed", str(error))
        summary, traceback = format_exception_summary(error), format_user_traceback(error)
        return CheckResult(subject, check, "failed", summary, traceback)
    return CheckResult(subject, check, "note" if note else "ok", note or "")
