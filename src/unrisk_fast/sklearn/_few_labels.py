"""A classifier made of a mixture, whose components a few labels name."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.mixture import GaussianMixture

from .._core.arrays import Array, as_numbers
from .._core.errors import InputError, ReliabilityWarning
from .._core.names import brief
from .._fit.alignment import align
from ._shared import Classifier, is_fitted, labelled_rows, row_weights

# This stands for the log of a zero density, so that a softmax of such values is still defined.
IMPOSSIBLE = -1e300
# Weights become repeats of rows, and a row is repeated at most so many times on average.
MOST_REPEATS = 10


class FewLabelClassifier(Classifier):
    """A mixture fitted without labels, whose components are then named by a few (Dan et al.).

    ``alignment_`` is `unrisk_fast.align`'s result. If it is not valid or is ambiguous there is a
    warning, and components without a class are left out.

    Parameters
    ----------
    mixture
        None, for a Gaussian mixture with one component a class; an estimator whose
        ``predict_proba`` gives the components, fitted here unless it already is; or a list of
        components, each a fitted density or a function from rows to log densities.
    weights
        Of such a list; equal by default.
    method
        As for `align`.
    classes
        Needed if some have no label, or if -1 is one.
    random_state
        A seed.

    Examples
    --------
    >>> few = np.where(np.arange(3000) < 20, y, -1)
    >>> FewLabelClassifier().fit(x, few).score(x, y) > 0.95
    True
    """

    def __init__(
        self,
        mixture: Any = None,
        *,
        weights: Any = None,
        method: str = "mle",
        classes: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.mixture = mixture
        self.weights = weights
        self.method = method
        self.classes = classes
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not isinstance(self.mixture, GaussianMixture | None)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "FewLabelClassifier":
        """Fits the mixture to ``X``, or to rows that are drawn from it by ``sample_weight``. In
        ``y``, None or NaN marks a row without a label. If ``y`` has neither, -1 does."""
        x = self._validated(X, reset=True)
        if y is None:
            raise InputError("FewLabelClassifier requires y to be passed, but the target y is None")
        mass = row_weights(X, y, sample_weight, x.shape[0])
        known, labels = labelled_rows(y, x.shape[0], self.classes)
        labels = labels[mass[known] > 0]
        known = known & (mass > 0)
        if not known.any():
            raise InputError("y has no labels, and naming the components needs a few")
        self.classes_ = np.unique(labels if self.classes is None else self.classes)
        if len(self.classes_) < 2:
            raise InputError("y shows one class; list the classes, which you must if -1 is one")

        mixture = self.mixture
        if mixture is None:
            mixture = GaussianMixture(len(self.classes_), n_init=5, random_state=self.random_state)
        self.mixture_ = mixture if is_fitted(mixture) else clone(mixture).fit(x[_drawn(mass)])

        alignment = align(self._log_joint(x[known]), labels, self.method, self.classes_)
        if not alignment.valid or alignment.ambiguous:
            warnings.warn(
                f"The labels leave components unnamed, or these classes open: "
                f"{brief(alignment.ambiguous) or 'none'}. Add labels, or change the mixture.",
                ReliabilityWarning,
                stacklevel=2,
            )
        self.alignment_ = alignment
        return self

    def _log_joint(self, x: Any) -> Array:
        mixture: Any = self.mixture_
        if isinstance(mixture, GaussianMixture):
            return _gaussian_log_joint(mixture, x)
        if not isinstance(mixture, list | tuple):
            return np.log(np.maximum(mixture.predict_proba(x), 1e-300))
        weights = np.ones(len(mixture))
        if self.weights is not None:
            weights = as_numbers(self.weights, "weights")
        if weights.shape != (len(mixture),) or not (weights > 0).all():
            raise InputError(f"weights must be {len(mixture)} positive numbers")
        return _log_densities(mixture, x) + np.log(weights)

    def _logits(self, x: Any) -> Array:
        joint = np.maximum(self._log_joint(x), IMPOSSIBLE)
        # A class without a component ranks below even an impossible component.
        logits = np.full((len(joint), len(self.classes_)), 2 * IMPOSSIBLE)
        for name, column in zip(self.alignment_.classes, joint.T):
            if name is not None:
                c = self.alignment_.class_names.index(name)
                logits[:, c] = np.logaddexp(logits[:, c], column)
        return logits


def _log_densities(components: Any, x: Any) -> Array:
    """Returns (rows, components). A component is a function, or has ``score_samples``."""
    columns = []
    for j, component in enumerate(components):
        density = np.ravel(component(x) if callable(component) else component.score_samples(x))
        if len(density) != len(x) or not (density < np.inf).all():
            raise InputError(f"component {j} must give each row a log density, and no NaN")
        columns.append(density)
    return np.stack(columns, axis=1)


def _drawn(weights: Array) -> Array:
    """Returns rows that are drawn at even steps, so that a weight of 3 repeats its row 3 times."""
    ends = weights.cumsum()
    n = round(np.clip(ends[-1], np.count_nonzero(weights), MOST_REPEATS * len(weights)))
    return np.searchsorted(ends, (np.arange(n) + 0.5) / n * ends[-1])


def _gaussian_log_joint(mixture: Any, x: Array) -> Array:
    """Works from the parameters, because ``predict_proba`` underflows for distant components.

    It leaves out the constant that all components share.
    """
    is_tied = mixture.covariance_type == "tied"
    columns = []
    for j, (weight, mean) in enumerate(zip(mixture.weights_, mixture.means_)):
        root = mixture.precisions_cholesky_ if is_tied else mixture.precisions_cholesky_[j]
        if root.ndim == 2:
            whitened = (x - mean) @ root
            diagonal = np.diag(root)
        else:
            whitened = (x - mean) * root
            diagonal = np.broadcast_to(root, x.shape[1])
        columns.append(np.log(weight) + np.log(diagonal).sum() - (whitened**2).sum(1) / 2)
    return np.stack(columns, axis=1)
