"""Real data whose views depend on each other, before and after a shift."""

from typing import NamedTuple

import numpy as np
from problems import dimmed, load_mnist
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import OneHotEncoder

import unrisk_fast as ur

# These columns of the census are little correlated between the groups, within a class.
CENSUS_GROUPS = [0, 1, 2, 3, 7], [4, 11, 12, 13], [5, 6, 8, 9, 10, 14, 15]


class Case(NamedTuple):
    data_set: str
    shift: str
    views: object
    model: object
    y: np.ndarray
    reference: ur.Reference
    reference_scores: np.ndarray
    reference_y: np.ndarray

    @property
    def scores(self):
        return sum(self.views) if self.model is None else self.model


def linear_cases(name, x, y, widths, targets, rng, strength=0.02):
    """Half of the source trains a linear model on all columns, and half is the reference."""
    train = rng.random(len(y)) < 0.5
    ends = np.cumsum([0, *widths])
    centre = x[train].mean(0)
    unit = x[train].std(0) + 0.1 * x[train].std(0).mean()
    model = LogisticRegression(C=strength, max_iter=300).fit((x[train] - centre) / unit, y[train])

    def views(rows):
        return ur.split_linear(model, (rows - centre) / unit, list(map(slice, ends, ends[1:])))

    held = views(x[~train])
    known = ur.Reference(held, y[~train]), sum(held), y[~train]
    return [
        Case(name, shift, views(rows), None, labels, *known)
        for shift, (rows, labels) in targets.items()
    ]


def mixed(x, y, rng):
    kept = rng.random(len(y)) < rng.permutation(np.geomspace(0.1, 1, y.max() + 1))[y]
    return x[kept], y[kept]


def spoilt(x, columns, values):
    x = x.copy()
    x[:, columns] = values
    return x


def strips(folder, rng):
    (source, labels), (x, y) = load_mnist(folder).values()
    last = slice(17 * 28, None)
    targets = {
        "none": (x, y),
        "class mix": mixed(x, y, rng),
        "dim centre": (dimmed(x, 3), y),
        "dim edge": (dimmed(x, -4), y),
        "moved 2 pixels": (np.roll(x, 2, axis=1), y),
        "noise": (x + rng.normal(0, 0.15, x.shape), y),
        "bad join": (spoilt(x, last, rng.permutation(x)[:, last]), y),
    }
    return linear_cases(
        "MNIST strips", source[-16_000:], labels[-16_000:], (308, 168, 308), targets, rng
    )


def scenes(folder, rng):
    stored = np.load(folder / "scene15.npz")
    parts = [stored[f"view{v}"] for v in range(3)]
    source = rng.random(len(stored["y"])) < 0.5
    whole = np.hstack(parts)
    widths = [part.shape[1] for part in parts]
    x = whole[~source]
    y = stored["y"][~source]
    first = slice(widths[0])
    wobble = 3 * x[:, first].std(0) * rng.normal(size=x[:, first].shape)
    targets = {
        "none": (x, y),
        "offset": (spoilt(x, first, x[:, first] + wobble[0]), y),
        "noise": (spoilt(x, first, x[:, first] + wobble), y),
    }
    return linear_cases("15 Scenes", whole[source], stored["y"][source], widths, targets, rng, 0.1)


def sensors(folder, rng):
    stored = np.load(folder / "dsads.npz")
    x = np.hstack([stored[f"view{v}"] for v in range(5)]).astype(float)
    y = stored["y"]
    cases = []
    for people in ([0, 1], [2, 3, 4], [7]):
        source = np.isin(stored["batch"], people)
        target = {f"from {len(people)} of 8 people": (x[~source], y[~source])}
        cases += linear_cases("body sensors", x[source], y[source], (45, 90, 90), target, rng, 1)
    stored = np.load(folder / "gas_drift.npz")
    x = stored["x"].astype(float)
    y = stored["y"]
    batch = stored["batch"]
    later = {f"batch {b}": (x[batch == b], y[batch == b]) for b in (3, 6, 9)}
    return cases + linear_cases(
        "gas sensors", x[batch <= 2], y[batch <= 2], (40, 40, 48), later, rng, 1
    )


def census(folder, rng):
    stored = np.load(folder / "census.npz")
    rows = rng.permutation(len(stored["y"]))[:80_000]
    table = stored["x"][rows]
    labels = stored["y"][rows].astype(int)
    early = stored["year"][rows] == 2015
    x = table[~early][:20_000]
    y = labels[~early][:20_000]
    targets = {
        "later years": (x, y),
        "class mix": mixed(x, y, rng),
        "over 60": (x[x[:, 0] >= 60], y[x[:, 0] >= 60]),
        "bad join": (spoilt(x, 0, rng.permutation(x[:, 0])), y),
    }
    x = table[early]
    y = labels[early]
    groups = [slice(v, None, 3) for v in range(3)]
    encoders = [
        OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(x[:, g]) for g in groups
    ]

    def encoded(rows):
        return np.hstack([encoder.transform(rows[:, g]) for encoder, g in zip(encoders, groups)])

    widths = [len(encoder.get_feature_names_out()) for encoder in encoders]
    onehot = {shift: (encoded(rows), truth) for shift, (rows, truth) in targets.items()}
    return linear_cases("census", encoded(x), y, widths, onehot, rng) + tree_cases(x, y, targets)


def tree_cases(x, y, targets):
    """Half of the census trains boosted trees, which are the judged model. The other half trains a
    small model on each group of columns. Those are the views, and cross-fitted, the reference."""
    trees = HistGradientBoostingClassifier(random_state=0).fit(x[::2], y[::2])
    x = x[1::2]
    y = y[1::2]
    small = HistGradientBoostingClassifier(
        max_iter=50, max_leaf_nodes=8, l2_regularization=1.0, random_state=0
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    cross_fitted = [
        cross_val_predict(small, x[:, group], y, cv=folds, method="predict_proba")
        for group in CENSUS_GROUPS
    ]
    scores = np.log(trees.predict_proba(x))
    reference = ur.Reference(cross_fitted, y, model=scores, kind="probabilities")
    models = [clone(small).fit(x[:, group], y) for group in CENSUS_GROUPS]

    cases = []
    for shift, (rows, truth) in targets.items():
        views = [model.predict_proba(rows[:, g]) for model, g in zip(models, CENSUS_GROUPS)]
        judged = np.log(trees.predict_proba(rows))
        name = f"{shift}, boosted trees"
        cases.append(Case("census", name, views, judged, truth, reference, scores, y))
    return cases


def all_cases(folder, rng):
    return [case for build in (strips, scenes, sensors, census) for case in build(folder, rng)]
