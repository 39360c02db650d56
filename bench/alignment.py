"""Reruns appendices A and B of Dan et al. Components are always shuffled: a solver that breaks
ties towards the identity would flatter the results."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure
from problems import arguments, header, load_mnist, show
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

import unrisk_fast as ur

METHODS = ("mle", "greedy", "vote")
SIZES = range(3, 100, 3)
DRAWS = 50


def recovery(joints, labels, rng):
    """(methods, sizes): how often the first n labels of each draw name every component rightly."""
    right = np.zeros((len(METHODS), len(SIZES)))
    for joint, y in zip(joints, labels):
        order = rng.permutation(joint.shape[1])
        for (i, method), (j, n) in product(enumerate(METHODS), enumerate(SIZES)):
            naming = ur.align(joint[:n, order], y[:n], method, classes=range(len(order)))
            right[i, j] += naming.valid and list(naming.classes) == list(order)
    return right / len(labels)


def grid_mixture(k, dimension, separation, parts, perturbed, rng):
    """99 labelled rows from k classes of ``parts`` Gaussians each, on a grid of spacing 2."""
    side = int(np.ceil(np.sqrt(k * parts)))
    means = np.zeros((k * parts, dimension))
    means[:, :2] = rng.permutation(list(product(range(side), repeat=2)))[: k * parts]
    means = 2 * separation * (means - means.mean(0))
    roots = rng.normal(size=(k * parts, dimension, dimension))
    covariances = roots @ roots.transpose(0, 2, 1) + 0.01 * np.eye(dimension)
    covariances *= (rng.uniform(0.3, 0.6, k * parts) / np.linalg.norm(covariances, 2, axis=(1, 2)))[
        :, None, None
    ]
    weights = rng.random(k * parts)
    source = rng.choice(k * parts, 99, p=weights / weights.sum())
    x = means[source] + np.einsum(
        "nij,nj->ni", np.linalg.cholesky(covariances)[source], rng.normal(size=(99, dimension))
    )
    if perturbed:
        means = means + rng.normal(0, 0.1, means.shape)
        covariances = covariances * rng.choice([0.5, 2], (k * parts, 1, 1))
    joint = np.log(weights) + np.transpose(
        [multivariate_normal.logpdf(x, *each) for each in zip(means, covariances)]
    )
    return logsumexp(joint.reshape(99, k, parts), axis=2), source // parts


def mixtures(rng, folder):
    kinds = {
        "Gaussians": (1, False),
        "perturbed": (1, True),
        "mixtures of 3": (3, False),
        "perturbed mixtures": (3, True),
    }
    figure = Figure(figsize=(12, 9), layout="constrained")
    axes = figure.subplots(len(kinds), 4, sharex=True, sharey=True)
    header("components", "K", *(f"{method}, 30 / 99 labels" for method in METHODS))
    for row, (name, (parts, perturbed)) in zip(axes, kinds.items()):
        for ax, k in zip(row, (2, 4, 9, 16)):
            rates = []
            for dimension, separation in product(
                (2, 10), (1, 0.75, 0.5) if parts == 1 else (1, 0.5)
            ):
                draws = [
                    grid_mixture(k, dimension, separation, parts, perturbed, rng)
                    for _ in range(DRAWS)
                ]
                rates.append(recovery(*zip(*draws), rng))
            for i, (method, mean) in enumerate(zip(METHODS, np.mean(rates, axis=0))):
                ax.plot(SIZES, mean, label=method)
                ax.fill_between(SIZES, np.min(rates, 0)[i], np.max(rates, 0)[i], alpha=0.15)
            ax.set(title=f"{name}, K = {k}")
            show(name, k, *(f"{mean[9]:.0%} / {mean[-1]:.0%}" for mean in np.mean(rates, axis=0)))
    axes[0, 0].legend(frameon=False)
    figure.supxlabel("labels")
    figure.supylabel("all components named rightly (band: over dimensions and separations)")
    figure.savefig(folder / "alignment.png", dpi=80)


def digits(mnist, rng):
    images, known = mnist["train"]
    x, y = mnist["test"]
    kernels = (images[known == digit] for digit in range(10))
    joint = np.transpose([logsumexp(x @ p.T - (p**2).sum(1) / 2, axis=1) for p in kernels])
    header(
        "MNIST labels",
        "corrupted",
        *(f"{method} right" for method in METHODS),
        "mle accuracy",
        "logistic regression",
    )
    for noise in (0, 0.1):
        rows = [rng.choice(len(y), 99, replace=False) for _ in range(DRAWS)]
        labels = [(y[i] + (rng.random(99) < noise) * rng.integers(1, 10, 99)) % 10 for i in rows]
        rates = recovery([joint[i] for i in rows], labels, rng)
        for n in (15, 39, 99):
            scores = []
            for i, given in zip(rows, labels):
                order = rng.permutation(10)
                names = np.array(
                    ur.align(joint[i[:n]][:, order], given[:n], classes=range(10)).classes
                )
                baseline = LogisticRegression().fit(x[i[:n]], given[:n])
                scores.append(
                    [np.mean(names[joint[:, order].argmax(1)] == y), baseline.score(x, y)]
                )
            show(
                n,
                f"{noise:.0%}",
                *(f"{rate:.0%}" for rate in rates[:, SIZES.index(n)]),
                *np.mean(scores, axis=0),
            )


def two_gaussians(rng):
    """The labels after which the naming is right 95% of the time, in closed form for K = 2."""
    header("mu", "mle", "vote", "ratio", "labels_needed")
    for mu in (0.4, 0.2, 0.1):
        y = rng.choice([-1, 1], (4000, int(30 / mu**2)))
        x = mu * y + rng.normal(size=y.shape)
        mle = np.cumsum(x * y, axis=1) > 0
        vote = (np.cumsum(y * (x > 0), axis=1) > 0) & (np.cumsum(y * (x < 0), axis=1) < 0)
        needs = [int(np.argmax(right.mean(0) >= 0.95)) + 1 for right in (mle, vote)]
        gap = np.mean(np.sign(x) * y)
        show(str(mu), *needs, f"{needs[1] / needs[0]:.1f}", ur.labels_needed(2, 0.05, gap))


if __name__ == "__main__":
    flags = arguments(__doc__, plot=True)
    rng = np.random.default_rng(0)
    flags.plots.mkdir(parents=True, exist_ok=True)
    mixtures(rng, flags.plots)
    digits(load_mnist(flags.data), rng)
    two_gaussians(rng)
