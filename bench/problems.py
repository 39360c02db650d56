"""Problems with known answers, and what every benchmark script needs."""

import argparse
import gzip
import warnings
from pathlib import Path

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

import unrisk_fast as ur

IDX = {
    "train_x": "train-images?idx3?ubyte*",
    "train_y": "train-labels?idx1?ubyte*",
    "test_x": "t10k-images?idx3?ubyte*",
    "test_y": "t10k-labels?idx1?ubyte*",
}


def arguments(description, *, data=True, plot=False, parts=(), with_data=()):
    """With ``with_data``, the folder is optional, and only those parts need it."""
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=description)
    if data:
        about = "a folder of data sets; see docs/benchmarks.md"
        parser.add_argument("data", type=Path, nargs="?" if with_data else None, help=about)
    if plot:
        parser.add_argument("--plots", type=Path, default=Path("docs/images"), help="a folder")
    if parts:
        parser.add_argument("--only", nargs="+", choices=[*parts, *with_data])
    flags = parser.parse_args()
    if parts and not flags.only:
        flags.only = [*parts, *(with_data if with_data and flags.data else ())]
    if with_data and not flags.data and {*flags.only} & {*with_data}:
        parser.error(f"{', '.join(with_data)} needs the folder")
    return flags


def show(*cells):
    """One row of a Markdown table."""
    print(
        "|",
        " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def header(*cells):
    print()
    show(*cells)
    print("|---" * len(cells) + "|")


def load_mnist(path):
    """From an .npz, a folder with mnist.npz, or a folder with the four IDX files."""
    archive = path if path.is_file() else path / "mnist.npz"
    if archive.exists():
        with np.load(archive) as stored:
            arrays = {k: stored[k if k in stored else "_".join(k.split("_")[::-1])] for k in IDX}
    else:
        arrays = {}
        for key, pattern in IDX.items():
            if (file := next(path.glob(pattern), None)) is None:
                raise SystemExit(f"{path} has neither mnist.npz nor {pattern}")
            data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            arrays[key] = np.frombuffer(data, np.uint8, offset=4 + 4 * data[3])
    return {
        part: (
            arrays[f"{part}_x"].reshape(-1, 784) / np.float32(255),
            arrays[f"{part}_y"].astype(int),
        )
        for part in ("train", "test")
    }


def dimmed(images, strength):
    radius = np.hypot(*np.mgrid[-13.5:14, -13.5:14]).ravel()
    return images * np.exp(strength * (radius / radius.max() - 0.4), dtype=np.float32)


def three_view_digits(part, n, rng, strength=0):
    """Section 6: each third of the pixels comes from another image of the digit."""
    images, digits = part
    y = rng.integers(10, size=n)
    sources = np.empty((3, n), int)
    for digit in range(10):
        sources[:, y == digit] = rng.choice(
            np.flatnonzero(digits == digit), (3, np.sum(y == digit))
        )
    return [
        np.ascontiguousarray(dimmed(images[i], strength)[:, v::3]) for v, i in enumerate(sources)
    ], y


def fit_theta(features, y, penalty=1e-3):
    model = LogisticRegression(C=1 / (penalty * len(y)), fit_intercept=False, max_iter=200)
    weights = model.fit(np.hstack(features), y).coef_.T.astype(np.float64)
    return np.split(weights, np.cumsum([x.shape[1] for x in features])[:-1])


def views_of(features, theta):
    return [x @ block for x, block in zip(features, theta)]


def true_figures(views, y):
    """The log loss and the accuracy."""
    log_p = log_softmax(sum(views), axis=1)
    return float(-log_p[np.arange(len(y)), y].mean()), float(np.mean(log_p.argmax(1) == y))


def shares(k):
    return np.linspace(1, 2, k) / (1.5 * k)


def normal_views(k, n, rng, correlation=0.0, signal=None, dtype=np.float64):
    y = rng.choice(k, n, p=shares(k))
    common = np.sqrt(correlation) * rng.standard_normal((n, k), dtype) if correlation else 0
    views = [
        rng.standard_normal((n, k), dtype) * (1 - correlation) ** 0.5 + common for _ in range(3)
    ]
    for view in views:
        view[np.arange(n), y] += signal or 0.7 + 0.4 * np.log(k)
    return views, y


def rare_views(share, n, rng):
    """Three calibrated detectors of a rare class, as one column of log odds each."""
    y = rng.random(n) < share
    centres = np.where(y, 2.42, -2.42).astype(np.float32) + np.float32(np.log(share) / 3)
    return [centres + np.float32(2.2) * rng.standard_normal(n, np.float32) for _ in range(3)], y


def awkward_views(k, n, rng):
    """Skewed and heavy-tailed noise, with a spread, a signal and a confusion for each class."""
    y = rng.choice(k, n, p=shares(k))
    spread = np.linspace(0.6, 1.5, k)[y, None]
    classes = np.eye(k)
    noises = rng.exponential(size=(n, k)), *0.7 * rng.standard_t(4, size=(2, n, k))
    confusions = (0.5 * (k > 3) * classes[(y + v) % k] for v in (1, 2, 3))
    return [
        np.linspace(1, 2, k) * classes[y] + c + spread * e for c, e in zip(confusions, noises)
    ], y


def sketched(views):
    sketch = ur.RiskSketch(views[0].shape[1], sample_size=5000)
    sketch.update(views)
    return sketch.estimate()
