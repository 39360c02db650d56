"""Whether narrow intervals hold: on millions of rows, for rare classes, and on awkward input."""

import numpy as np
from problems import arguments, header, normal_views, rare_views, show, true_figures
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

import unrisk_fast as ur

NOISES = {
    "normal": lambda rng, shape: rng.standard_normal(shape, np.float32),
    "Student's t, 8 degrees": lambda rng, shape: 0.87 * rng.standard_t(8, shape),
    "gamma, shape 30": lambda rng, shape: (rng.gamma(30, size=shape) - 30) / 30**0.5,
}


def draw(k, n, signal, rng, noise="normal"):
    y = rng.integers(k, size=n)
    return [signal * np.eye(k, dtype="f4")[y] + NOISES[noise](rng, (n, k)) for _ in range(3)], y


def summary(estimates, truths, digits):
    """The share that hold the truth, the root mean squared error and the median half-width."""
    value, low, high = np.array([[x.value, x.low, x.high] for x in estimates]).T
    error = np.sqrt(np.mean((value - truths) ** 2))
    held = np.mean((low <= truths) & (truths <= high))
    return f"{held:.0%} / {error:.{digits}f} / {np.median(high - low) / 2:.{digits}f}"


def both(reports, truths, digits):
    risks, accuracies = np.transpose(truths)
    risk = summary([r.risk for r in reports], risks, digits)
    return risk, summary([r.accuracy for r in reports], accuracies, digits)


def millions(rng):
    header("noise", "classes", "rows", "risk", "accuracy")
    for noise in NOISES:
        for k, signal, n in (3, 1.2, 2_000_000), (10, 1.6, 10_000), (10, 1.6, 2_000_000):
            problems = (draw(k, n, signal, rng, noise) for _ in range(12 if n > 10**6 else 60))
            pairs = [(ur.estimate_risk(views), true_figures(views, y)) for views, y in problems]
            show(noise, k, f"{n:,}", *both(*zip(*pairs), 4))


def sharded(views):
    total = ur.RiskSketch(2, kind="logits")
    for shard in zip(*(np.split(view, [1000, 100_000, 1_000_000]) for view in views)):
        sketch = ur.RiskSketch(2, kind="logits")
        sketch.update(shard)
        total += sketch
    return total.estimate()


def rare(rng):
    header("share", "through", "precision", "recall")
    for share in 1e-3, 2e-4:
        for name, estimate in ("arrays", ur.estimate_risk), ("four sketches", sharded):
            figures = []
            for _ in range(30):
                views, y = rare_views(share, 3_000_000, rng)
                flagged = sum(views) > 0
                metrics = estimate(views).metrics()
                ratios = [x[1] or ur.Estimate(0, 0, 0) for x in (metrics.precision, metrics.recall)]
                figures.append([*ratios, y[flagged].mean(), flagged[y].mean()])
            precision, recall, *truths = zip(*figures)
            show(f"{share:.2%}", name, *map(summary, (precision, recall), np.array(truths), (3, 3)))


def awkward(rng):
    def stock(model):
        known, known_y = draw(3, 2000, 1.8, rng)
        views, y = draw(3, 10_000, 1.8, rng)
        return [model.fit(a, known_y).predict_proba(b) for a, b in zip(known, views)], y

    def changed(change, k=5, signal=1.5):
        views, y = draw(k, 10_000, signal, rng)
        return list(map(change, views)), y

    def with_sentinels(view):
        view[rng.integers(len(view), size=2), 0] = -1e4
        return view

    def unreadable(share):
        return draw(5, 10_000, 1.5 * (rng.random((10_000, 1)) > share), rng)

    cases = {
        "five neighbours": lambda: stock(KNeighborsClassifier()),
        "ten trees": lambda: stock(RandomForestClassifier(10, random_state=0)),
        "two decimals": lambda: changed(lambda x: softmax(2 * x, 1).round(2), signal=2),
        "each view 0 on half the rows": lambda: changed(
            lambda x: x * (rng.random((len(x), 1)) < 0.5)
        ),
        "six scores of -1e4": lambda: changed(with_sentinels, 2, 1.2),
        "10% unreadable": lambda: unreadable(0.1),
        "3% unreadable": lambda: unreadable(0.03),
        "correlation 0.1": lambda: normal_views(3, 10_000, rng, 0.1),
        "correlation 0.3": lambda: normal_views(3, 10_000, rng, 0.3),
    }
    header("input", "risk", "accuracy", "reliable")
    for name, case in cases.items():
        reports = []
        truths = []
        for views, y in (case() for _ in range(50)):
            reports.append(report := ur.estimate_risk(views))
            logs = report.kind == "probabilities"
            truths.append(
                true_figures([np.log(x.clip(1e-12)) for x in views] if logs else views, y)
            )
        show(
            name,
            *both(reports, truths, 3),
            f"{np.mean([r.verdict == 'reliable' for r in reports]):.0%}",
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (millions, rare, awkward)}
    for name in arguments(__doc__, data=False, parts=list(parts)).only:
        parts[name](np.random.default_rng(0))
