"""A network's logits and embeddings; and training one of three or more branches without labels.
Needs the ``torch`` extra."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._check.gate import read_scores
from ._core.arrays import Array
from ._core.errors import InputError, import_extra, warn_unless_reliable
from ._core.numerics import Seed
from ._learn.soft_labels import soft_labels

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")

__all__ = ["ThreeViewLoss", "collect"]


def collect(network: Any, batches: Iterable[Any], layer: Any = None) -> dict[str, Array]:
    """What a network's last layer gives and what it reads.

    Parameters
    ----------
    network
        Its mode is left as it was.
    batches
        Each is a tensor, a pair that starts with one, or a mapping of keyword arguments.
    layer
        By default, the last ``torch.nn.Linear`` that runs.

    Returns
    -------
    dict
        The ``model`` and ``features`` of `estimate_risk` and `Reference`, by those names.

    Examples
    --------
    >>> collect(torch.nn.Linear(9, 3), torch.ones(20, 9).split(8))["features"].shape
    (20, 9)
    """
    layers = [
        x
        for x in network.modules()
        if x is layer or (layer is None and isinstance(x, torch.nn.Linear))
    ]
    place, latest, parts = next(network.parameters()).device, list[Array](), []

    def keep(_: Any, inputs: Any, output: Any) -> None:
        latest[:] = [x.float().flatten(1).cpu().numpy().copy() for x in (output, inputs[0])]

    with contextlib.ExitStack() as undo, torch.no_grad():
        for module in network.modules():
            undo.callback(setattr, module, "training", module.training)
        for each in layers:
            undo.callback(each.register_forward_hook(keep).remove)
        network.eval()
        for batch in batches:
            if isinstance(batch, Mapping):
                network(**{name: x.to(place) for name, x in batch.items()})
            else:
                network((batch[0] if isinstance(batch, list | tuple) else batch).to(place))
            parts.append(tuple(latest))
    if not (parts and latest):
        raise InputError("no batch reached the layer; pass some, and name it with layer=")
    return dict(zip(("model", "features"), map(np.concatenate, zip(*parts))))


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
    >>> loss = ThreeViewLoss(views)
    >>> loss([torch.tensor(view, requires_grad=True) for view in views]).backward()
    """

    def __init__(self, seed_views: Sequence[Any], *, rng: Seed = 0) -> None:
        super().__init__()
        found = soft_labels(read_scores(seed_views, kind="logits"), rng)
        self.report = found.report
        self.register_buffer("labels", torch.as_tensor(np.array(found.by_view, np.float32)))
        warn_unless_reliable(self.report.verdict, self.report.reasons)

    def forward(self, views: Sequence[Any], rows: Any = slice(None)) -> Any:
        """The loss of a batch's new logits, ``views``, which are of those ``rows``."""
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
