"""Training networks of three or more branches without labels. Needs the ``torch`` extra."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._check.scores import read_scores
from ._core.errors import InputError, import_extra, warn_unless_reliable
from ._core.numerics import Seed
from ._learn.soft_labels import soft_labels

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")

__all__ = ["ThreeViewLoss"]


class ThreeViewLoss(torch.nn.Module):
    """An estimate of the cross-entropy of the branches' summed logits, which autograd can follow.

    Make it from the seed network's logits on all the unlabelled rows, one (rows, classes) array a
    branch. Call it with a batch's new logits and those rows' numbers. Each branch is taught by
    soft labels from the other branches, so it must see only its own view.

    ``report`` is the estimate for the seed network: do not train if it is ``"unreliable"``.
    """

    def __init__(self, seed_views: Sequence[Any], *, rng: Seed = 0) -> None:
        super().__init__()
        found = soft_labels(read_scores(seed_views, kind="logits"), rng)
        self.report = found.report
        self.register_buffer("labels", torch.as_tensor(np.array(found.by_view, np.float32)))
        warn_unless_reliable(self.report.verdict, self.report.reasons)

    def forward(self, views: Sequence[Any], rows: Any = slice(None)) -> Any:
        labels = self.labels[:, rows]
        if [tuple(h.shape) for h in views] != [tuple(y.shape) for y in labels]:
            raise InputError(
                f"the logits must be {len(labels)} arrays of shape {tuple(labels.shape[1:])}; "
                f"got {[tuple(h.shape) for h in views]}"
            )
        logits = torch.stack(list(views))
        risk = logits.sum(0).logsumexp(1) - (labels.to(logits) * logits).sum((0, 2))
        # A network can drive the estimate below zero by memorising the labels' noise, which no
        # true risk allows; the absolute value then steps back (Kiryo et al., 2017).
        return risk.mean().abs()
