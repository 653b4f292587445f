"""Early stopping for a stack of replicas, kept on the device."""

import math

import torch
from torch import Tensor

from hdsbench.errors import Unsupported
from hdsbench.results.record import TrainingHistory, TrainingProtocol


class EarlyStopping:
    """Records each replica's losses, and the logits of its first epoch with the best score.

    `shape` is that of the logits, and `like` gives their dtype and device. Updates are in place and
    never read from the device, so they can be captured. A stopped replica stays in its stack, but
    its later results are discarded.
    """

    def __init__(
        self, protocol: TrainingProtocol, shape: tuple[int, int, int], like: Tensor
    ) -> None:
        replica_count = shape[0]
        self.protocol = protocol
        self.epoch = like.new_zeros(1, dtype=torch.long)
        self.active = like.new_ones(replica_count, dtype=torch.bool)
        self.last_epoch = like.new_zeros(replica_count, dtype=torch.long)
        self.best_epoch = like.new_zeros(replica_count, dtype=torch.long)
        self.best_score = like.new_full((replica_count,), -torch.inf, dtype=torch.float64)
        self.best_logits = like.new_zeros(shape)
        self.losses = like.new_zeros(protocol.epochs, 2, replica_count)

    @property
    def state(self) -> list[Tensor]:
        return [value for value in vars(self).values() if isinstance(value, Tensor)]

    def update(self, train_loss: Tensor, val_loss: Tensor, score: Tensor, logits: Tensor) -> None:
        """`score` is float64, and higher is better. NaN is never an improvement."""
        losses = torch.stack([train_loss, val_loss])
        # Warm-up and timing epochs may exceed protocol.epochs.
        self.losses.index_copy_(0, self.epoch % len(self.losses), losses[None])
        self.epoch += 1
        self.last_epoch += self.active
        has_improved = self.active & (score > self.best_score)
        torch.where(has_improved, score, self.best_score, out=self.best_score)
        torch.where(has_improved, self.epoch, self.best_epoch, out=self.best_epoch)
        torch.where(has_improved[:, None, None], logits, self.best_logits, out=self.best_logits)
        is_within_patience = self.epoch - self.best_epoch < self.protocol.patience
        is_before_min_epochs = self.epoch < self.protocol.min_epochs
        self.active &= (is_within_patience | is_before_min_epochs) & losses.isfinite().all(0)

    def get_history(self, replica: int) -> TrainingHistory:
        epochs = int(self.last_epoch[replica])
        train_loss, val_loss = self.losses[:epochs, :, replica].T.tolist()
        curves = {"train_loss": _round_losses(train_loss), "val_loss": _round_losses(val_loss)}
        best_epoch = int(self.best_epoch[replica])
        if not best_epoch and math.isfinite(train_loss[-1] + val_loss[-1]):
            raise Unsupported(
                "--early-stopping metric needs the main metric, which is undefined on the "
                "validation items of a run"
            )
        return TrainingHistory(best_epoch=best_epoch, epochs=epochs, curves=curves)


def _round_losses(values: list[float]) -> list[float]:
    return [float(f"{value:.7g}") for value in values]
