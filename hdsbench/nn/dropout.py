"""Dropout that skips the zeros of sparse input, with one CPU random stream per replica."""

from typing import NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.overrides import wrap_torch_function

from hdsbench.graph import kernels
from hdsbench.graph.sparse import SparseMatrix
from hdsbench.torch_compat import suspend_vmap, unwrap_batched, wrap_batched

# One 64-bit draw gives the mask of four elements. torch's CPU dropout is several times slower.
_UINT16_RANGE = 2**16
_BIT_GENERATOR = np.random.SFC64()


class PerReplicaRate:
    """A placeholder for a dropout rate that differs between the replicas of a stack.

    Only `Dropout` can read the value. Any other use raises an error, whereas a float would
    silently apply the first replica's rate to all replicas.
    """

    def __init__(self, value: float) -> None:
        self._value = value

    def __bool__(self, *_: object) -> NoReturn:
        raise TypeError("This setting differs between the trials of a stack.")

    __eq__ = __bool__


class Dropout(torch.nn.Module):
    """Inverted dropout of a tensor, or of the stored entries of a `SparseMatrix`.

    Args:
        p: The probability that an element is set to zero in training mode.

    Raises:
        ValueError: `p` is not in [0, 1).
    """

    stream: Tensor
    rate: Tensor

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p
        if isinstance(p, PerReplicaRate):
            p = p._value
            self.register_buffer("rate", torch.tensor(p, dtype=torch.float64), persistent=False)
        if not 0 <= p < 1:
            raise ValueError(f"A dropout rate must be at least 0 and below 1, not {p}.")
        # As a buffer, the generator's state is stacked and restored along with the weights.
        self.register_buffer("stream", torch.randint(-(2**63), 2**63 - 1, (4,)), persistent=False)

    def forward[Input: (Tensor, SparseMatrix)](self, x: Input) -> Input:
        """Return `x` with dropout applied, in the same type and shape, or `x` in evaluation."""
        has_replica_rate = isinstance(self.p, PerReplicaRate)
        if not self.training or (not has_replica_rate and self.p == 0):
            return x
        if isinstance(x, SparseMatrix):
            return x.with_values(self.forward(x.values))
        if kernels.uses_cuda_kernels(x):
            if has_replica_rate:
                return apply_tensor_rate_dropout(x, self.rate)
            return torch.nn.functional.dropout(x, self.p)
        streams, is_batched = unwrap_batched(self.stream)
        replica_rates = unwrap_batched(self.rate)[0] if has_replica_rate else None
        with suspend_vmap():
            if replica_rates is None:
                rates = [self.p] * (streams.numel() // 4)
            else:
                rates = replica_rates.view(-1).tolist()
            mask = _draw_mask(streams, x.shape, rates, x.dtype)
        return x * (wrap_batched(mask) if is_batched else mask)


@wrap_torch_function(lambda x, rate: (x,))
def apply_tensor_rate_dropout(x: Tensor, rate: Tensor) -> Tensor:
    """Apply dropout at a tensor `rate`. torch's takes a float, which `vmap` cannot batch."""
    rate = rate.to(x.dtype)
    return x * ((torch.rand_like(x) >= rate) / (1 - rate))


def _draw_mask(
    streams: Tensor, shape: torch.Size, rates: list[float], dtype: torch.dtype
) -> Tensor:
    """Draw a scaled mask of `shape` from each generator state in `streams`, and advance it."""
    states, size = streams.numpy().view(np.uint64).reshape(-1, 4), shape.numel()
    thresholds = [min(round(p * _UINT16_RANGE), _UINT16_RANGE - 1) for p in rates]
    keep_flags = np.empty((len(states), size), bool)
    state_template = _BIT_GENERATOR.state
    for state, row, threshold in zip(states, keep_flags, thresholds, strict=True):
        _BIT_GENERATOR.state = {**state_template, "state": {"state": state}}
        draws = _BIT_GENERATOR.random_raw(-(-size // 4)).view(np.uint16)
        np.greater_equal(draws[:size], threshold, out=row)
        state[:] = _BIT_GENERATOR.state["state"]["state"]
    scales = [_UINT16_RANGE / (_UINT16_RANGE - threshold) for threshold in thresholds]
    scale = scales[0] if len(set(scales)) == 1 else torch.tensor(scales, dtype=dtype)[:, None]
    mask = torch.from_numpy(keep_flags.view(np.uint8)).to(dtype).mul_(scale)
    return mask.view((*streams.shape[:-1], *shape))
