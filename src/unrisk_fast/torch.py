"""Collects a network's logits and embeddings, and trains a network of three or more branches
without labels. It needs the ``torch`` extra."""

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
    """Runs a network, and returns the outputs and the inputs of its last layer.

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
    if layer is None:
        layers = [module for module in network.modules() if isinstance(module, torch.nn.Linear)]
    else:
        layers = [module for module in network.modules() if module is layer]
    device = next(network.parameters()).device
    latest: dict[str, Array] = {}

    def keep(_: Any, inputs: Any, output: Any) -> None:
        """Each hooked layer overwrites ``latest``, so the last one that runs is kept."""
        latest["model"] = _as_matrix(output)
        latest["features"] = _as_matrix(inputs[0])

    parts = []
    with contextlib.ExitStack() as undo, torch.no_grad():
        for module in network.modules():
            undo.callback(setattr, module, "training", module.training)
        for module in layers:
            undo.callback(module.register_forward_hook(keep).remove)
        network.eval()
        for batch in batches:
            _run(network, batch, device)
            parts.append(latest.copy())
    if not latest:
        raise InputError("no batch reached the layer; pass some, and name it with layer=")
    return {name: np.concatenate([part[name] for part in parts]) for name in latest}


def _run(network: Any, batch: Any, device: Any) -> None:
    if isinstance(batch, Mapping):
        network(**{name: tensor.to(device) for name, tensor in batch.items()})
    elif isinstance(batch, list | tuple):
        network(batch[0].to(device))
    else:
        network(batch.to(device))


def _as_matrix(tensor: Any) -> Array:
    """Returns a copy, because a later layer may change the tensor in place."""
    return tensor.float().flatten(1).cpu().numpy().copy()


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
