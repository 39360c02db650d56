"""Problems whose labels the tests keep to themselves."""

import numpy as np
from scipy.special import log_softmax


def problem(k=3, n=5000, seed=0, prior=None, rho=0.0, signal=1.4, n_views=3):
    rng = np.random.default_rng(seed)
    y = rng.choice(k, n, p=prior)
    shared = signal * np.eye(k)[y] + np.sqrt(rho) * rng.normal(size=(n, k))
    return [shared + np.sqrt(1 - rho) * rng.normal(size=(n, k)) for _ in range(n_views)], y


def log_loss(scores, y):
    return -log_softmax(scores, axis=1)[np.arange(len(y)), y].mean()


def accuracy(scores, y):
    return np.mean(np.argmax(scores, axis=1) == y)


def rows_of(views, index):
    return [view[index] for view in views]


def assert_right(report, scores, y, risk=0.03, hits=0.012):
    assert abs(report.risk.value - log_loss(scores, y)) < risk
    assert abs(report.accuracy.value - accuracy(scores, y)) < hits


def shifted_features(n=4000, k=3, d=6, seed=0):
    """Features, labels and a seed model that the shift has left biased and partly wrong."""
    rng = np.random.default_rng(seed)
    fixed = np.random.default_rng(99)
    means = 0.8 * fixed.normal(size=(3, k, d))
    y = rng.integers(k, size=n)
    features = [m[y] + rng.normal(size=(n, d)) + 0.6 for m in means]
    return features, y, [m.T + 0.5 * fixed.normal(size=(d, k)) for m in means]


def scores_of(features, theta):
    return sum(x @ t for x, t in zip(features, theta))


def skewed(k=3, n=5000, seed=0):
    """Skewed and heavy-tailed noise, with a spread, a signal and a confusion for each class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=n)
    spread = np.linspace(0.6, 1.5, k)[y, None]
    classes = np.eye(k)
    noises = rng.exponential(size=(n, k)), *0.7 * rng.standard_t(4, size=(2, n, k))
    confusions = (0.5 * (k > 3) * classes[(y + v) % k] for v in (1, 2, 3))
    signal = np.linspace(1, 2, k) * classes[y]
    return [signal + c + spread * noise for c, noise in zip(confusions, noises)], y


def rare(share, n, seed=0, bias=None):
    """Three detectors of a rare class, as columns of log odds; calibrated, or with this bias."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < share
    bias = np.log(share) / 3 if bias is None else bias
    return [(2.2 * (2.2 * (y - 0.5) + rng.normal(size=n)) + bias).astype("f4") for _ in "abc"], y


def holds(estimate, truth, half=np.inf):
    """The truth is inside the interval or very nearly, and that is at most 2 ``half`` wide."""
    width = estimate.high - estimate.low
    return estimate.low - width / 5 <= truth <= estimate.high + width / 5 and width <= 2 * half
