"""Trains a network of three or more branches without labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._check.gate import read_scores
from .._core.errors import InputError, warn_unless_reliable
from .._core.numerics import Seed
from .._learn.soft_labels import soft_labels


class ThreeViewLoss(torch.nn.Module):
    """An estimate of the cross-entropy of the branches' summed logits, which autograd can follow.

    Each branch is taught by soft labels from the others, so it must see only its own view.
    ``report`` is the estimate for the seed network: do not train if it is ``"unreliable"``.

    Parameters
    ----------
    seed_views
        The seed network's logits on all the unlabelled rows, one (rows, classes) array a branch.
    rng
        A seed or a NumPy generator.

    Examples
    --------
    >>> import torch
    >>> loss = ThreeViewLoss(views)
    >>> loss([torch.tensor(view, requires_grad=True) for view in views]).backward()
    """

    __module__ = "unrisk_fast.torch"

    def __init__(self, seed_views: Sequence[Any], *, rng: Seed = 0) -> None:
        super().__init__()
        labels = soft_labels(read_scores(seed_views, kind="logits"), rng)
        self.report = labels.report
        self.register_buffer("labels", torch.as_tensor(np.array(labels.by_view, np.float32)))
        warn_unless_reliable(self.report.verdict, self.report.reasons)

    def forward(self, views: Sequence[Any], rows: Any = slice(None)) -> Any:
        """Returns a batch's loss. ``views`` holds each branch's new logits on those ``rows``."""
        labels = self.labels[:, rows]
        shapes = [tuple(view.shape) for view in views]
        if shapes != [tuple(of_view.shape) for of_view in labels]:
            raise InputError(
                f"the logits must be {len(labels)} arrays of shape {tuple(labels.shape[1:])}; "
                f"got {shapes}"
            )
        logits = torch.stack(list(views))
        risk = logits.sum(0).logsumexp(1) - (labels.to(logits) * logits).sum((0, 2))
        # A network can drive the estimate below zero by memorising the labels' noise, which no
        # true risk allows; the absolute value then steps back (Kiryo et al., 2017).
        return risk.mean().abs()
