"""Finds the frames of user code in a stack, as opposed to those of hdsbench or a library."""

import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

from hdsbench.introspection.source_digest import SCIENTIFIC_LIBRARIES

Frames = Iterable[tuple[FrameType, int]]

_FRAMEWORK_PACKAGES = {"hdsbench", "torch", "pluggy", *sys.stdlib_module_names}
_NON_USER_PACKAGES = SCIENTIFIC_LIBRARIES | _FRAMEWORK_PACKAGES


def format_current_location() -> str:
    """Return a suffix such as " at net.py:12", or "" if no user code is on the stack."""
    return _format_innermost_user_frame(traceback.walk_stack(None))


def format_thread_location(thread_id: int) -> str:
    """As `format_current_location`, for another thread."""
    return _format_innermost_user_frame(traceback.walk_stack(sys._current_frames()[thread_id]))


def format_user_location(error: BaseException) -> str:
    return _format_innermost_user_frame(reversed(list(traceback.walk_tb(error.__traceback__))))


def format_user_traceback(error: BaseException) -> str:
    """Format the traceback from the first frame of user code, or in full if it has none."""
    start = error.__traceback__
    while start and _get_package_name(start.tb_frame) in _FRAMEWORK_PACKAGES:
        start = start.tb_next
    return "".join(traceback.format_exception(type(error), error, start or error.__traceback__))


def _format_innermost_user_frame(frames: Frames) -> str:
    """`frames` are ordered from the innermost to the outermost."""
    pyg_suffix = ""
    for frame, line in frames:
        if (package := _get_package_name(frame)) == "torch_geometric":
            layer = frame.f_locals.get("self")
            callee_name = frame.f_code.co_name if layer is None else type(layer).__name__
            pyg_suffix = f", inside PyG's {callee_name}"
        elif package not in _NON_USER_PACKAGES:
            return f" at {Path(frame.f_code.co_filename).name}:{line}{pyg_suffix}"
        elif _is_model_caller(frame):
            break
    return ""


def _is_model_caller(frame: FrameType) -> bool:
    """Training code calls the model, except for torch modes, which the model's operations call."""
    is_training_code = frame.f_globals["__name__"].startswith("hdsbench.training.")
    return is_training_code and not frame.f_code.co_name.startswith("__torch_")


def _get_package_name(frame: FrameType) -> str:
    return get_module_name(frame).partition(".")[0]


def get_module_name(frame: FrameType) -> str:
    """Return the importable name of a frame's module, also under `python -m`."""
    spec = frame.f_globals.get("__spec__")
    return spec.name if spec else frame.f_globals.get("__name__", "")
