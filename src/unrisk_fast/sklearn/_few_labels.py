import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.mixture import GaussianMixture

from .._core.arrays import Array, as_numbers
from .._core.errors import InputError, ReliabilityWarning
from .._core.names import brief
from .._fit.alignment import align
from ._shared import Classifier, also_as_x, is_fitted, labelled_rows, row_weights

IMPOSSIBLE = -1e300
MOST_REPEATS = 10  # of a row, on average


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

    @also_as_x
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "FewLabelClassifier":
        """Fits the mixture to ``X``, or to rows that are drawn from it by ``sample_weight``. In
        ``y``, None or NaN marks a row without a label; where there are none, -1 does."""
        x = self._validated(X, reset=True)
        if y is None:
            raise InputError("FewLabelClassifier requires y to be passed, but the target y is None")
        mass, (known, labels) = (
            row_weights(X, y, sample_weight, x.shape[0]),
            labelled_rows(y, x.shape[0], self.classes),
        )
        labels, known = labels[mass[known] > 0], known & (mass > 0)
        if not known.any():
            raise InputError("y has no labels, and naming the components needs a few")
        self.classes_ = np.unique(labels if self.classes is None else self.classes)
        if len(self.classes_) < 2:
            raise InputError("y shows one class; list the classes, which you must if -1 is one")
        mixture = self.mixture
        if mixture is None:
            mixture = GaussianMixture(len(self.classes_), n_init=5, random_state=self.random_state)
        self.mixture_ = mixture if is_fitted(mixture) else clone(mixture).fit(x[_drawn(mass)])
        found = align(self._log_joint(x[known]), labels, self.method, self.classes_)
        if not found.valid or found.ambiguous:
            warnings.warn(
                f"The labels leave components unnamed, or these classes open: "
                f"{brief(found.ambiguous) or 'none'}. Add labels, or change the mixture.",
                ReliabilityWarning,
                stacklevel=2,
            )
        self.alignment_ = found
        return self

    def _log_joint(self, x: Any) -> Array:
        mixture: Any = self.mixture_
        if isinstance(mixture, GaussianMixture):
            return _gaussian_log_joint(mixture, x)
        if not isinstance(mixture, list | tuple):
            return np.log(np.maximum(mixture.predict_proba(x), 1e-300))
        weights = (
            np.ones(len(mixture)) if self.weights is None else as_numbers(self.weights, "weights")
        )
        if weights.shape != (len(mixture),) or not (weights > 0).all():
            raise InputError(f"weights must be {len(mixture)} positive numbers")
        densities = [
            np.ravel(part(x) if callable(part) else part.score_samples(x)) for part in mixture
        ]
        for j, density in enumerate(densities):
            if len(density) != len(x) or not (density < np.inf).all():
                raise InputError(f"component {j} must give each row a log density, and no NaN")
        return np.stack(densities, axis=1) + np.log(weights)

    def _logits(self, x: Any) -> Array:
        joint = np.maximum(self._log_joint(x), IMPOSSIBLE)
        found, logits = self.alignment_, np.full((len(joint), len(self.classes_)), 2 * IMPOSSIBLE)
        for name, column in zip(found.classes, joint.T):
            if name is not None:
                c = found.class_names.index(name)
                logits[:, c] = np.logaddexp(logits[:, c], column)
        return logits


def _drawn(weights: Array) -> Array:
    """Systematically, so that whole weights repeat their rows."""
    ends = weights.cumsum()
    n = round(np.clip(ends[-1], np.count_nonzero(weights), MOST_REPEATS * len(weights)))
    return np.searchsorted(ends, (np.arange(n) + 0.5) / n * ends[-1])


def _gaussian_log_joint(mixture: Any, x: Array) -> Array:
    """From the parameters, because ``predict_proba`` underflows for distant components."""
    d, columns = x.shape[1], []
    for j, (weight, mean) in enumerate(zip(mixture.weights_, mixture.means_)):
        tied = mixture.covariance_type == "tied"
        root = mixture.precisions_cholesky_ if tied else mixture.precisions_cholesky_[j]
        z = (x - mean) @ root if root.ndim == 2 else (x - mean) * root
        diagonal = np.diag(root) if root.ndim == 2 else np.broadcast_to(root, d)
        columns.append(np.log(weight) + np.log(diagonal).sum() - (z**2).sum(1) / 2)
    return np.stack(columns, axis=1)
