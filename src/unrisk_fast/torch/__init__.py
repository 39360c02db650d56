"""Collects a network's logits and embeddings, and trains a network of three or more branches
without labels. It needs the ``torch`` extra."""

from .._core.errors import import_extra

import_extra("torch", "torch")

from ._collect import collect  # noqa: E402
from ._loss import ThreeViewLoss  # noqa: E402

__all__ = ["ThreeViewLoss", "collect"]
