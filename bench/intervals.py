"""How often intervals hold the truth, verdicts raise alarms, and certificates are wrong."""

from functools import partial

import numpy as np
from problems import (
    arguments,
    awkward_views,
    fit_theta,
    header,
    load_mnist,
    normal_views,
    shares,
    show,
    sketched,
    three_view_digits,
    true_figures,
    views_of,
)
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax
from scipy.stats import binomtest

import unrisk_fast as ur


def digit_problem(mnist, strength, rng):
    """Draws from each view's scores of all test images, which is the same and far quicker."""
    theta = fit_theta(*three_view_digits(mnist["train"], 10_000, rng))
    features, digits = three_view_digits(mnist["test"], 100_000, rng, strength)
    pool = views_of(features, theta)
    by_digit = [np.flatnonzero(digits == d) for d in range(10)]

    def draw(k, n, rng):
        y = rng.choice(k, n, p=shares(k))
        rows = np.empty((3, n), int)
        for digit, members in enumerate(by_digit):
            rows[:, y == digit] = rng.choice(members, (3, np.sum(y == digit)))
        return [view[i] for view, i in zip(pool, rows)], y

    return draw


def coverage(mnist, rng):
    cases = [("normal", normal_views, k, 5000, ur.estimate_risk) for k in (2, 3, 10)]
    cases += [("normal", normal_views, 10, 1000, ur.estimate_risk)]
    cases += [("skewed, heavy tails", awkward_views, k, 5000, ur.estimate_risk) for k in (2, 10)]
    cases += [("normal, sketch", normal_views, k, 300_000, sketched) for k in (2, 10)]
    for strength in (0, 10):
        draw = digit_problem(mnist, strength, rng)
        cases += [(f"MNIST, dimming {strength}", draw, 10, 10_000, ur.estimate_risk)]
    header("views", "classes", "rows", "risk", "accuracy", "class prior", "width", "alarms")
    for name, draw, k, n, estimate in cases:
        risk, accuracy = np.mean([true_figures(*draw(k, 1_000_000, rng)) for _ in range(6)], axis=0)
        reports = [estimate(draw(k, n, rng)[0]) for _ in range(100)]
        low, high = np.array([r.class_prior_interval for r in reports]).T
        error = np.sqrt(np.mean([(r.risk.value - risk) ** 2 for r in reports]))
        rates = (
            np.mean([r.risk.low <= risk <= r.risk.high for r in reports]),
            np.mean([r.accuracy.low <= accuracy <= r.accuracy.high for r in reports]),
            np.mean((shares(k) >= low.T) & (shares(k) <= high.T)),
        )
        width = np.mean([r.risk.high - r.risk.low for r in reports]) / (3.92 * error)
        alarms = np.mean([r.verdict != "reliable" for r in reports])
        show(name, k, f"{n:,}", *(f"{x:.0%}" for x in rates), f"{width:.2f}", f"{alarms:.0%}")


def detection(mnist, rng):
    header("classes", "correlation", "not reliable", "bias of the risk", "sensitivity says")
    for k in (2, 10):
        for correlation in (0.02, 0.05, 0.1):
            results = []
            for _ in range(40):
                views, y = normal_views(k, 10_000, rng, correlation)
                r = ur.estimate_risk(views)
                quoted = r.sensitivity.correlation
                foreseen = r.sensitivity.risk * (1 / quoted - 1) / (1 / correlation - 1)
                results.append(
                    [r.verdict != "reliable", r.risk.value - true_figures(views, y)[0], foreseen]
                )
            alarms, bias, foreseen = np.mean(results, axis=0)
            show(k, str(correlation), f"{alarms:.0%}", bias, foreseen)


def labels(mnist, rng):
    """Beside Wilson's interval from the labels alone."""
    header("views", "labels", "risk covered", "accuracy covered", "labels alone would need")
    problems = {
        "MNIST, dimming 10": (digit_problem(mnist, 10, rng), 10),
        "correlation 0.3": (partial(normal_views, correlation=0.3), 3),
        "correlation 0.8": (partial(normal_views, correlation=0.8), 3),
    }
    for name, (draw, k) in problems.items():
        risk, accuracy = true_figures(*draw(k, 1_000_000, rng))
        for n in (50, 300):
            results = []
            for _ in range(100):
                views, y = draw(k, 5000, rng)
                r = ur.estimate_risk(views, labels=(np.arange(n), y[:n]))
                alone = binomtest(int(np.sum(sum(views)[:n].argmax(1) == y[:n])), n).proportion_ci(
                    method="wilson"
                )
                inside = (
                    r.risk.low <= risk <= r.risk.high,
                    r.accuracy.low <= accuracy <= r.accuracy.high,
                )
                results.append([*inside, r.accuracy.high - r.accuracy.low, alone.high - alone.low])
            *rates, ours, theirs = np.mean(results, axis=0)
            show(name, n, *(f"{x:.0%}" for x in rates), f"{(theirs / ours) ** 2:.1f} times as many")


def certificates(mnist, rng):
    trained = fit_theta(*three_view_digits(mnist["train"], 10_000, rng))
    random = [rng.normal(size=block.shape) * block.std() for block in trained]
    features, _ = three_view_digits(mnist["test"], 10_000, rng)
    inputs = np.hstack(features)
    header("model", "certified", "risk, high end", "r0", "fresh labellings under r0", "bound needs")
    for name, theta in ("trained", trained), ("random", random):
        views = views_of(features, theta)
        certificate = ur.certify(views, features)
        losses = -log_softmax(sum(views), axis=1)
        under = []
        for _ in range(1000):
            y = (inputs @ rng.standard_normal((784, 10), np.float32)).argmax(1)
            costs = np.eye(10)[y].T @ losses / len(y)
            under.append(costs[linear_sum_assignment(costs)].sum() <= certificate.r0)
        bound = ur.certify(views, features, method="bound")
        needs = f"{bound.dimension_needed:.1g} dimensions, of {1 / bound.gamma:.1f}"
        show(
            name,
            certificate.certified,
            certificate.report.risk.high,
            certificate.r0,
            f"{np.mean(under):.1%}",
            needs,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coverage, detection, labels, certificates)}
    flags = arguments(__doc__, parts=list(parts))
    for name in flags.only:
        parts[name](load_mnist(flags.data), np.random.default_rng(0))
