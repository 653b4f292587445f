"""The global random generators, and a mode that disables dropout."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, wrap_torch_function

from hdsbench.nn.dropout import Dropout, apply_tensor_rate_dropout


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def seed_all_generators(seed: int) -> Iterator[None]:
    """Seed the global generators, and each NumPy generator that the block creates without a seed.

    SciPy's sparse eigensolvers draw their starting vector from such a generator.
    """
    sequence, create_generator = np.random.SeedSequence(seed), np.random.default_rng
    seed_everything(int(sequence.generate_state(1)[0]))

    def create_seeded_generator(seed: Any = None) -> np.random.Generator:
        return create_generator(sequence.spawn(1)[0] if seed is None else seed)

    with patch.object(np.random, "default_rng", create_seeded_generator):
        yield


@contextmanager
def preserve_rng_state() -> Iterator[None]:
    """Restore the global generators on exit, for code that runs in the user's process."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    device_count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    try:
        with torch.random.fork_rng(range(device_count)):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def get_host_rng_states() -> dict[str, bytes]:
    return {
        "Python's random state": pickle.dumps(random.getstate()),
        "NumPy's random state": pickle.dumps(np.random.get_state()),
    }


def get_rng_states(device: torch.device) -> list[bytes]:
    """Return the states of all global generators, for detecting random draws by comparison."""
    states = [torch.get_rng_state()]
    if device.type == "cuda":
        states.append(torch.cuda.get_rng_state(device))
    return [*get_host_rng_states().values(), *(state.numpy().tobytes() for state in states)]


@wrap_torch_function(lambda x, layer: (x,))
def apply_substituted_dropout(x: Tensor, layer: Dropout) -> Tensor:
    """Apply `layer` in place of torch's dropout, so that `DisabledDropout` disables it too."""
    return layer(x)


class DisabledDropout(TorchFunctionMode):
    """Inside this mode, torch's dropout functions return their input."""

    DROPOUT_FUNCTIONS = (
        torch.dropout,
        functional.dropout,
        functional.dropout1d,
        functional.dropout2d,
        functional.alpha_dropout,
        apply_tensor_rate_dropout,
        apply_substituted_dropout,
    )

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self.DROPOUT_FUNCTIONS and args:
            return args[0].clone()
        return func(*args, **(kwargs or {}))
