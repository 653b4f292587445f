"""Exception types, and helpers that format their messages."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches

_EXPECTED_WARNINGS = (
    "Sparse CSR tensor support is in beta",
    "Sparse invariant checks are implicitly disabled",  # torch 2.11 warns even if explicit.
    "There is a performance drop",  # An operator has no vmap batching rule.
    "This instance was constructed with capturable=True",
    "Synchronization debug mode is a prototype",
    ".*use of fork",  # The only other threads are OpenBLAS's, which it restarts after a fork.
)


class UsageError(ValueError):
    """A name, option or setting is invalid. Raised before any training starts."""


class DataError(RuntimeError):
    """A dataset could not be downloaded, read or split."""


class InputError(DataError, UsageError):
    """A user's file or data object is invalid or unreadable."""


class Unsupported(Exception):
    """Raised by a model that cannot run on a dataset.

    The pair is recorded with the status `unsupported`, and the leaderboard shows the exception's
    message as the reason.
    """


class ModelContractError(ValueError):
    """A model violates the plugin contract. Reported by its message, without a traceback."""


class DivergenceError(ArithmeticError):
    """A run's loss or outputs are not finite."""


def ignore_expected_warnings() -> None:
    for message in _EXPECTED_WARNINGS:
        warnings.filterwarnings("ignore", message)


def create_unknown_name_error(noun: str, name: str, valid_names: Iterable[str]) -> UsageError:
    choices = list(valid_names)
    anagrams = [choice for choice in choices if sorted(choice) == sorted(name.lower())]
    nearest = get_close_matches(name.lower(), anagrams or choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UsageError(f"Unknown {noun} {name!r}.{hint} Valid: {', '.join(choices) or 'none'}.")


def format_exception_summary(error: BaseException) -> str:
    """Return the type of `error` and the first line of its message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")
