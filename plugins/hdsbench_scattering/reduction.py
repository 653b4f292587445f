"""Z-scores and principal components of scattering moments."""

import torch
from torch import Tensor

# A column whose standard deviation is below this fraction of its mean varies by rounding only.
CONSTANT_TOLERANCE = 1e-9


class FeatureReducer:
    """Drops the columns that are constant in `train`, and z-scores the rest.

    With `variance` below 1, it then projects onto the fewest principal components that explain
    that fraction of the variance.
    """

    def __init__(self, train: Tensor, variance: float = 1.0) -> None:
        deviation, mean = torch.std_mean(train, 0, correction=0)
        self.columns = deviation > CONSTANT_TOLERANCE * mean.abs()
        self.mean, self.deviation = mean[self.columns], deviation[self.columns]
        self.directions: Tensor | None = None
        if variance < 1:
            self.directions = compute_principal_directions(self.transform(train), variance)

    @property
    def dimensions(self) -> int:
        return len(self.mean if self.directions is None else self.directions)

    def transform(self, features: Tensor) -> Tensor:
        z = (features[:, self.columns] - self.mean) / self.deviation
        return z if self.directions is None else z @ self.directions.T


def compute_principal_directions(z: Tensor, variance: float) -> Tensor:
    """Return the fewest directions, [directions, columns], that explain `variance` of `z`."""
    _, singular_values, directions = torch.linalg.svd(z - z.mean(0), full_matrices=False)
    explained = singular_values.square()
    explained_before = explained.cumsum(0) - explained
    return directions[explained_before < variance * explained.sum()]
