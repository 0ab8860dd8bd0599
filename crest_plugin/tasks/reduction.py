"""How the losses reduce their terms."""

from torch import Tensor

REDUCTIONS = ("mean", "sum", "none")


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """``losses`` ``[N]`` under ``reduction``. The mean of none is 0, with a gradient."""
    if reduction == "none":
        return losses
    return losses.sum() / (max(len(losses), 1) if reduction == "mean" else 1)
