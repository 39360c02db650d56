"""Runs a network for its scores, and for the embedding that its head reads."""

import contextlib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from .._core.arrays import Array
from .._core.errors import InputError

# A network that ends in one of these is reported by its logits, which do not saturate.
LINKS = (
    lambda logits: logits,
    lambda logits: logits.softmax(1),
    lambda logits: logits.log_softmax(1),
    torch.sigmoid,
)


class Call(NamedTuple):
    """What a layer read and gave. Both are copies, as a later layer may change them in place."""

    read: Any
    gave: Any
    source: Any
    """What the first of an unbroken run of linear layers read. An adapter is such a run, and its
    last layer reads only a bottleneck."""


def collect(network: Any, batches: Iterable[Any], layer: Any = None) -> dict[str, Array]:
    """Runs a network, and returns its scores and the embedding that its head reads.

    Parameters
    ----------
    network
        It returns one row of scores for each example, alone or as ``logits``. A final softmax or
        sigmoid is left off. Its mode is left as it was.
    batches
        Each is a tensor or a mapping of keyword arguments, alone or paired with the labels.
    layer
        The layer whose input is the embedding. By default it is the last ``torch.nn.Linear`` that
        gives as many scores as the network. If the network returns several tensors, the scores
        are the one that this layer gave.

    Returns
    -------
    dict
        The ``model`` and ``features`` of `estimate_risk` and `Reference`, by those names.

    Examples
    --------
    >>> import torch
    >>> collect(torch.nn.Linear(9, 3), torch.ones(20, 9).split(8))["features"].shape
    (20, 9)
    """
    device = next(network.parameters(), torch.empty(0)).device
    scores = []
    embeddings = []
    with _evaluating(network), _recording(network, layer) as calls, torch.no_grad():
        for batch in batches:
            calls.clear()
            outputs = _candidates(_run(network, batch, device))
            _check_labels(network, batch, outputs)
            if layer is None:
                logits, embedding = _at_the_head(outputs, calls)
            else:
                logits, embedding = _at_the_layer(outputs, calls)
            scores.append(_as_matrix(logits))
            embeddings.append(_as_matrix(embedding))
    if not scores:
        raise InputError("no batches were passed")
    if len({embedding.shape[1] for embedding in embeddings}) > 1:
        raise InputError(
            "the layer's input has another width in each batch; name a later one as layer="
        )
    return {"model": np.concatenate(scores), "features": np.concatenate(embeddings)}


@contextlib.contextmanager
def _evaluating(network: Any) -> Iterator[None]:
    """Restores each module's mode through ``train``, in which LoRA layers unmerge their weights.
    Parents come first, because that call sets their children too."""
    modes = [(each, each.training) for _, each in network.named_modules(remove_duplicate=False)]
    try:
        network.eval()
        yield
    finally:
        for module, was_training in modes:
            if module.training != was_training:
                module.train(was_training)


@contextlib.contextmanager
def _recording(network: Any, layer: Any) -> Iterator[dict[tuple[int, int], Call]]:
    """Yields the latest call for each number of rows and of outputs, with the very latest last."""
    calls: dict[tuple[int, int], Call] = {}
    latest_output = None

    def record(_: Any, inputs: Any, keywords: Any, output: Any) -> None:
        nonlocal latest_output
        read: Any = next(iter([*inputs, *keywords.values()]), None)
        if not (torch.is_tensor(read) and torch.is_tensor(output)):
            raise InputError("the layer must read one tensor and give one; name another as layer=")
        before = next(reversed(calls.values()), None)
        follows = read is latest_output and before and torch.equal(read, before.gave)
        read = read.clone()
        key = len(output), output.shape[-1]
        calls.pop(key, None)
        calls[key] = Call(read, output.clone(), before.source if before and follows else read)
        latest_output = output

    with contextlib.ExitStack() as hooks:
        for module in network.modules():
            if module is layer or (layer is None and isinstance(module, torch.nn.Linear)):
                hooks.enter_context(module.register_forward_hook(record, with_kwargs=True))
        yield calls


def _run(network: Any, batch: Any, device: Any) -> Any:
    def moved(value: Any) -> Any:
        return value.to(device) if torch.is_tensor(value) else value

    given = batch[0] if isinstance(batch, list | tuple) else batch
    if isinstance(given, Mapping):
        return network(**{name: moved(value) for name, value in given.items()})
    return network(moved(given))


def _check_labels(network: Any, batch: Any, outputs: list[Any]) -> None:
    """The network gets only a batch's first item, so the rest must be nothing that it could use."""
    if not isinstance(batch, list | tuple) or len(batch) == 1 or isinstance(batch[0], Mapping):
        return
    parameters = list(inspect.signature(network.forward).parameters.values())
    if len(parameters) == 1 and parameters[0].kind != inspect.Parameter.VAR_POSITIONAL:
        return
    labels = batch[1]
    are_labels = len(batch) == 2
    if torch.is_tensor(labels):
        n_classes = max(2, *(output.shape[1] for output in outputs))
        are_labels &= labels.numel() == len(labels) and bool(labels.max() < n_classes)
    if not are_labels:
        raise InputError(
            f"a batch has {len(batch)} items, and the network may need more than the first, such "
            "as a mask; give each batch as a mapping of the network's keyword arguments"
        )


def _candidates(output: Any) -> list[Any]:
    """Returns each tensor that the network gave and that may be its scores, as (rows, scores)."""
    if isinstance(output, Mapping):
        parts = [output["logits"]] if "logits" in output else list(output.values())
    elif hasattr(output, "logits"):
        parts = [output.logits]
    else:
        parts = list(output) if isinstance(output, list | tuple) else [output]
    tensors = [part for part in parts if torch.is_tensor(part) and part.is_floating_point()]
    matrices = [
        tensor.reshape(len(tensor), -1)
        for tensor in tensors
        if tensor.ndim and sum(size > 1 for size in tensor.shape[1:]) <= 1
    ]
    if len(parts) == 1 and tensors and tensors[0].ndim == 0:
        matrices = [tensors[0].reshape(1, 1)]  # A last batch of one row has been squeezed.
    if not matrices:
        shapes = [tuple(part.shape) for part in parts if torch.is_tensor(part)]
        raise InputError(
            "the network's last layer must give one row of scores for each example; "
            f"it returned {shapes or type(output).__name__}"
        )
    return matrices


def _at_the_head(outputs: list[Any], calls: dict[tuple[int, int], Call]) -> tuple[Any, Any]:
    heads = [(output, calls[output.shape]) for output in outputs if output.shape in calls]
    if len(outputs) > 1 and heads:
        raise InputError(
            f"the network returns {len(outputs)} tensors that may be its scores; "
            "name the layer that gives them as layer="
        )
    if heads:
        output, head = heads[0]
        if traced := _traced(output, head):
            return traced
        if head.source.ndim == 2:
            return output, head.source
    raise InputError(
        "no linear layer gives the network's scores from one embedding for each example; "
        "name the layer that reads the embedding as layer="
    )


def _at_the_layer(outputs: list[Any], calls: dict[tuple[int, int], Call]) -> tuple[Any, Any]:
    if not calls:
        raise InputError("no batch reached the layer; layer= must be one that the network runs")
    call = next(reversed(calls.values()))
    for output in outputs:
        if traced := _traced(output, call):
            return traced
    if len(outputs) > 1:
        raise InputError(f"the layer gave none of the {len(outputs)} tensors that were returned")
    if len(call.read) != len(outputs[0]):
        raise InputError("the layer does not read one row for each example; name another as layer=")
    return outputs[0], call.read


def _traced(output: Any, call: Call) -> tuple[Any, Any] | None:
    """Returns the logits and the embedding if the output is the layer's own, or one token's of it,
    as in GPT-2 and Llama, or the mean over its tokens."""
    if call.gave.ndim not in (2, 3) or (len(call.gave), call.gave.shape[-1]) != output.shape:
        return None
    readings = [(call.gave, call.read)]
    if call.gave.ndim == 3 and call.read.shape[:2] == call.gave.shape[:2]:
        rows = torch.arange(len(output), device=output.device)
        readings = [(call.gave.mean(1), call.read.mean(1))]
        for link in LINKS:
            by_token = link(call.gave.transpose(1, 2))
            tokens = (by_token - output[..., None]).abs().amax(1).argmin(1)
            readings.append((call.gave[rows, tokens], call.read[rows, tokens]))
    for logits, embedding in readings:
        if logits.ndim == 2 and any(_agree(link(logits), output) for link in LINKS):
            return logits, embedding
    return None


def _agree(ours: Any, output: Any) -> bool:
    """Allows for rounding in the last bit or two of the coarser type."""
    step = max(torch.finfo(ours.dtype).eps, torch.finfo(output.dtype).eps)
    return bool(torch.allclose(ours.to(output.dtype), output, rtol=2 * step, atol=0))


def _as_matrix(tensor: Any) -> Array:
    """Returns a copy, because a network may use its output's memory again."""
    return np.array(tensor.float().reshape(len(tensor), -1).cpu().numpy())
