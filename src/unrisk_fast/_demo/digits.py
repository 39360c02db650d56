"""The paper's experiment in small, on the handwritten digits that ship with the package."""

from importlib.resources import files
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.numerics import log_softmax, softmax
from .._jobs.estimate import estimate_risk
from .._learn.ball import LinearRisk, minimise_in_ball
from .._learn.linear import Features, LinearModel
from .._report.render import text_table

ROWS = 10_000
N_DIGITS = 10
BRIGHTEST = 16  # A pixel is a count from 0 to this.
DIMMINGS = range(0, 11, 2)
WEIGHT_NORM = 15  # The model's weights stay in a ball of this radius.
INTRODUCTION = """\
A linear model reads 8x8 handwritten digits (UCI Optical Recognition of Handwritten Digits, by
E. Alpaydin and C. Kaynak; CC BY 4.0). Every third pixel comes from one of three images of a digit,
which makes three independent views. Then the centre dims and the edge brightens. The estimates
see 10,000 rows of scores and no labels."""


def _three_views(
    images: Array, digits: Array, dimming: float, rng: np.random.Generator
) -> tuple[list[Features], Array]:
    """Returns each view's pixels and the labels. Each view has its own image of the row's digit."""
    y = rng.integers(N_DIGITS, size=ROWS)
    picks = np.empty((3, ROWS), int)
    for digit in range(N_DIGITS):
        has_digit = y == digit
        picks[:, has_digit] = rng.choice(np.flatnonzero(digits == digit), (3, has_digit.sum()))
    from_centre = np.hypot(*np.mgrid[-3.5:4, -3.5:4]).ravel()
    shifted = images / BRIGHTEST * np.exp(dimming * (from_centre / from_centre.max() - 0.4))
    return [Features(shifted[rows, view::3]) for view, rows in enumerate(picks)], y


def _trained(features: list[Features], y: Array) -> LinearModel:
    zeros = [np.zeros((of_view.width, N_DIGITS)) for of_view in features]
    risk = LinearRisk.of(features, [np.eye(N_DIGITS)[y]] * 3, np.full(ROWS, 1 / ROWS))
    model, _ = minimise_in_ball([risk], LinearModel(zeros, np.zeros(N_DIGITS)), WEIGHT_NORM)
    return model


def estimate_digits() -> list[dict[str, Any]]:
    """Trains on half of the images, and returns the figures for each dimming of the others."""
    with (files(__package__) / "digits.npz").open("rb") as file, np.load(file) as stored:
        images = stored["images"]
        digits = stored["labels"]
    rng = np.random.default_rng(0)
    features, y = _three_views(images[::2], digits[::2], 0, rng)
    model = _trained(features, y)

    results = []
    for dimming in DIMMINGS:
        features, y = _three_views(images[1::2], digits[1::2], dimming, rng)
        views = model.views(features)
        report = estimate_risk(views)
        logits = np.sum(views, axis=0)
        results.append(
            {
                "dimming": dimming,
                "true_accuracy": np.mean(logits.argmax(1) == y),
                "accuracy": report.accuracy,
                "confidence": softmax(logits, axis=1).max(1).mean(),
                "true_risk": -log_softmax(logits, axis=1)[np.arange(ROWS), y].mean(),
                "risk": report.risk,
                "verdict": report.verdict,
            }
        )
    return results


def digits_table(results: list[dict[str, Any]]) -> str:
    header = ["shift", "true accuracy", "estimate", "model's confidence"]
    header += ["true loss", "estimate", "verdict"]
    rows = [
        [f"{cell:.3f}" if isinstance(cell, float) else cell for cell in result.values()]
        for result in results
    ]
    return f"{INTRODUCTION}\n\n{text_table([header, *rows])}"
