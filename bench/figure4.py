"""Redraws figure 4 of Steinhardt and Liang, and times the two gradients."""

import time

import numpy as np
from matplotlib.figure import Figure
from problems import (
    arguments,
    fit_theta,
    header,
    load_mnist,
    show,
    three_view_digits,
    true_figures,
    views_of,
)

import unrisk_fast as ur
from unrisk_fast._learn.ball import LinearRisk, minimise_in_ball
from unrisk_fast._learn.linear import Features, LinearModel

ROWS = 10_000
DIMMINGS = range(0, 11, 2)


def draw(ax, curves, title, label):
    for (name, values), marker in zip(curves.items(), ".ox+sd"):
        truth = name in ("true", "oracle")
        style = {"color": "0.75", "lw": 6} if truth else {"marker": marker, "lw": 1.2, "ms": 5}
        ax.plot(DIMMINGS, values, label=name, **style)
    ax.set(title=title, xlabel="dimming", ylabel=label)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)


def estimation(mnist, rng, folder):
    theta = fit_theta(*three_view_digits(mnist["train"], ROWS, rng))
    features, y = three_view_digits(mnist["test"], ROWS, rng)
    validation = true_figures(views_of(features, theta), y)[0]
    names = ["true", "auto", "lbfgs", "power", "validation loss", "predictive entropy"]
    risks = np.zeros((len(DIMMINGS), 5, len(names)))
    misses = []
    repaired = []
    for i, repeat in np.ndindex(risks.shape[:2]):
        features, y = three_view_digits(mnist["test"], ROWS, rng, DIMMINGS[i])
        views = views_of(features, theta)
        risk, accuracy = true_figures(views, y)
        reports = [ur.estimate_risk(views, method=method) for method in names[1:4]]
        entropy = ur.baselines.predictive_entropy(sum(views))
        risks[i, repeat] = risk, *(r.risk.value for r in reports), validation, entropy
        misses.append(abs(reports[0].accuracy.value - accuracy))
        repaired.append([accuracy, np.mean(reports[0].predict_proba(views).argmax(1) == y)])
    header("risk from", "mean relative error")
    for name, error in zip(names[1:], np.abs(risks[..., 1:] / risks[..., :1] - 1).mean((0, 1))):
        show(name, f"{error:.1%}")
    print(
        f"\naccuracy off by {np.mean(misses):.4f}; at dimming 10, the model and predict_proba are"
    )
    print("right on {:.3f} and {:.3f} of the rows".format(*np.mean(repaired[-5:], axis=0)))
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    draw(figure.subplots(), dict(zip(names, risks.mean(1).T)), "(a) Risk estimation", "log loss")
    figure.savefig(folder / "figure4a.png", dpi=110)


def supervised(features, y):
    """In the same ball as the adapted model."""
    origin = LinearModel([np.zeros((x.shape[1], 10)) for x in features], None)
    risk = LinearRisk.of(
        list(map(Features, features)), [np.eye(10)[y]] * 3, np.full(len(y), 1 / len(y))
    )
    return minimise_in_ball([risk], origin, 10)[0].theta


def self_trained(features, theta):
    """Three rounds on the more confident half of each predicted class."""
    for _ in range(3):
        scores = sum(views_of(features, theta))
        guess = scores.argmax(1)
        margin = np.diff(np.sort(scores)[:, -2:])[:, 0]
        cuts = np.array([np.median(margin[guess == c]) if c in guess else 0 for c in range(10)])
        sure = margin >= cuts[guess]
        theta = supervised([x[sure] for x in features], guess[sure])
    return theta


def learning(mnist, rng, folder):
    figure = Figure(figsize=(10, 4), layout="constrained")
    names = ["oracle", "adapt", "seed model", "self-training"]
    header("source labels", "dimming", *names, "CPU seconds")
    for ax, panel, n_labels in zip(figure.subplots(1, 2, sharey=True), "bc", (ROWS, 300)):
        seed = fit_theta(*three_view_digits(mnist["train"], n_labels, rng))
        curves = []
        for strength in DIMMINGS:
            features, y = three_view_digits(mnist["test"], ROWS, rng, strength)
            fresh, fresh_y = three_view_digits(mnist["test"], ROWS, rng, strength)
            start = time.process_time()
            ours = ur.adapt(features, seed, radius=10).theta
            seconds = time.process_time() - start
            models = supervised(features, y), ours, seed, self_trained(features, seed)
            curves.append([true_figures(views_of(fresh, t), fresh_y)[1] for t in models])
            show(n_labels, strength, *curves[-1], f"{seconds:.1f}")
        title = f"({panel}) Adapting a model of {n_labels:,} labels"
        draw(ax, dict(zip(names, np.transpose(curves))), title, "accuracy on fresh rows")
    figure.savefig(folder / "figure4bc.png", dpi=110)


def gradients(mnist, rng, folder):
    theta = fit_theta(*three_view_digits(mnist["train"], ROWS, rng))
    features, y = three_view_digits(mnist["test"], ROWS, rng, 5)
    exact = np.hstack(features).T @ np.eye(10)[y] / ROWS

    def run(**options):
        start = time.process_time()
        linear = np.vstack(ur.risk_gradient(features, theta, **options).linear)
        return np.linalg.norm(linear - exact) / np.linalg.norm(exact), time.process_time() - start

    header("gradient", "relative error", "seconds")
    direct = run()
    show("direct", *direct)
    for count in (500, 2000):
        last = run(method="projections", n_projections=count)
        show(f"{count} projections", *last)
    factor = (last[0] / direct[0]) ** 2
    print(f"\nextrapolated as 1 / sqrt(T), equal error takes {factor * count:.2g} projections:")
    print(f"{factor * last[1] / direct[1]:.2g} times as long")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (estimation, learning, gradients)}
    flags = arguments(__doc__, plot=True, parts=list(parts))
    flags.plots.mkdir(parents=True, exist_ok=True)
    for name in flags.only:
        parts[name](load_mnist(flags.data), np.random.default_rng(0), flags.plots)
