import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import minimize
from scipy.special import softmax
from synthetic import accuracy, log_loss, rows_of, scores_of, shifted_features

import unrisk_fast as ur
from unrisk_fast._learn.ball import LinearRisk, minimise_in_ball
from unrisk_fast._learn.linear import Features, LinearModel

X, Y, THETA = shifted_features()
FRESH, FRESH_Y, _ = shifted_features(seed=1)


def relative_error(blocks, exact):
    return np.linalg.norm(np.vstack(blocks) - exact) / np.linalg.norm(exact)


def test_the_direct_gradient_is_the_labelled_one():
    result = ur.risk_gradient(X, THETA)
    onehot = np.eye(3)[Y]
    residual = softmax(scores_of(X, THETA), axis=1) - onehot
    assert result.verdict == "reliable"
    assert relative_error(result.linear, np.hstack(X).T @ onehot / len(Y)) < 0.07
    np.testing.assert_allclose(
        np.vstack(result.gradient), np.hstack(X).T @ residual / len(Y), atol=0.05
    )
    np.testing.assert_allclose(result.intercept_gradient, residual.mean(0), atol=0.03)


def test_sparse_mapped_and_single_precision_features(tmp_path):
    np.save(tmp_path / "x.npy", X[1])
    mixed = [
        scipy.sparse.coo_matrix(X[0]),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        X[2].astype("f4"),
    ]
    assert (
        relative_error(
            ur.risk_gradient(mixed, THETA).linear, np.vstack(ur.risk_gradient(X, THETA).linear)
        )
        < 1e-3
    )


def test_projections_converge_as_one_over_root_t():
    exact = np.hstack(X).T @ np.eye(3)[Y] / len(Y)
    seen = []
    for count in 25, 100, 400:
        runs = (
            ur.risk_gradient(
                X,
                THETA,
                "projections",
                n_projections=count,
                rng=seed,
                progress=lambda *x: seen.append(x),
            )
            for seed in range(3)
        )
        error = np.mean([relative_error(run.linear, exact) for run in runs])
        assert error == pytest.approx(np.sqrt(exact.size / count), rel=0.25)
    assert seen[-1] == (400, 400)


def test_an_infeasible_number_of_projections_is_priced():
    count = int(np.ceil(75 * 54 * np.log(2 * 54 / 0.05) / 0.001**2))
    with pytest.raises(ur.InputError, match=f"{count:,} projections would take about .* hours"):
        ur.risk_gradient(X, THETA, "projections", epsilon=0.001)


@pytest.mark.parametrize("radius", [0.5, 100])
def test_the_solver_agrees_with_scipys_constrained_one(radius):
    x = rows_of(X, slice(600))
    y = np.where(np.arange(600) % 5, Y[:600], 0)

    def loss(flat):
        return log_loss(np.hstack(x) @ flat.reshape(-1, 3), y)

    ball = {"type": "ineq", "fun": lambda flat: radius**2 - flat @ flat}
    risk = LinearRisk.of(list(map(Features, x)), [np.eye(3)[y]] * 3, np.full(600, 1 / 600))
    model, converged = minimise_in_ball([risk], LinearModel([0 * t for t in THETA], None), radius)
    assert converged and np.linalg.norm(model.theta) <= radius + 1e-9
    assert loss(np.ravel(model.theta)) == pytest.approx(
        minimize(loss, np.zeros(54), constraints=ball).fun, abs=1e-3
    )


@pytest.mark.parametrize(
    "options",
    [
        {"radius": 3},
        {"radius": 2, "center": "seed"},
        {"radius": 3, "intercept": [4.0, 0, 0]},
        {"radius": 3, "labelled": (rows_of(X, slice(30)), Y[:30])},
    ],
)
def test_adapting_helps_on_fresh_rows_and_says_by_how_much(options):
    adaptation = ur.adapt(X, THETA, **options)
    seed = scores_of(FRESH, THETA) + options.get("intercept", 0)
    centre = np.array(THETA) * (options.get("center") == "seed")
    assert (
        adaptation.adapted and np.linalg.norm(adaptation.theta - centre) <= options["radius"] + 1e-9
    )
    assert np.mean(adaptation.predict(FRESH) == FRESH_Y) > accuracy(seed, FRESH_Y) + 0.06
    assert adaptation.before.accuracy.value == pytest.approx(accuracy(seed, FRESH_Y), abs=0.04)
    assert adaptation.after.risk.value == pytest.approx(  # on 800 rows
        log_loss(sum(adaptation.views(FRESH)), FRESH_Y), abs=0.05
    )


def test_the_seed_is_kept_when_it_should_be():
    with pytest.warns(ur.ReliabilityWarning, match="repeats view 1"):
        duplicated = ur.adapt([X[0], X[1], X[1]], [THETA[0], THETA[1], THETA[1]])
    cramped = ur.adapt(X, THETA, radius=0.01)
    assert not duplicated.adapted and not cramped.adapted and "held-out risk" in cramped.reasons[0]
    assert np.array_equal(cramped.theta, THETA) and cramped.after is cramped.before


def with_nan(x):
    x = x.copy()
    x[5, 2] = np.nan
    return x


@pytest.mark.parametrize(
    ("features", "theta", "options", "message"),
    [
        ([X[0], with_nan(X[1]), X[2]], THETA, {}, "view 1, row 5, column 2"),
        (
            [X[0], X[1], scipy.sparse.csc_array(with_nan(X[2]))],
            THETA,
            {},
            "view 2, row 5, column 2",
        ),
        ([X[0], X[1][:, :4], X[2]], THETA, {}, "view 1 has 4 features"),
        ([X[0], X[1][:9], X[2]], THETA, {}, "view 1 have 9 rows"),
        (X[:2], THETA, {}, "2 views"),
        (X, [THETA[0], THETA[1][:, :2], THETA[2]], {}, "theta of view 1"),
        (X, THETA, {"intercept": [1, 2]}, "intercept"),
        (X, THETA, {"center": "middle"}, "center"),
        *((X, THETA, {"radius": radius}, "radius") for radius in (0, -1, np.nan, np.inf, "10")),
    ],
)
def test_bad_input_is_named(features, theta, options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.adapt(features, theta, **options)


def test_split_linear_adds_up_exactly():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(9, 5))
    coef = rng.normal(size=(3, 5))
    intercept = rng.normal(size=3)
    groups = {"a": [4, 0], "b": slice(1, 3), "c": 3}
    np.testing.assert_allclose(
        sum(ur.split_linear((coef, intercept), x, groups).values()), x @ coef.T + intercept
    )
    binary = sum(ur.split_linear((coef[0], 2.0), scipy.sparse.csr_array(x), list(groups.values())))
    np.testing.assert_allclose(binary[:, 1] - binary[:, 0], x @ coef[0] + 2)
    for last, message in ([3, 4], "two groups: 4"), ([9], "no column '9'"):
        with pytest.raises(ur.InputError, match=message):
            ur.split_linear((coef, intercept), x, groups | {"c": last})


def test_features_of_very_unlike_sizes_neither_stall_nor_overfit_the_solver():
    def draw(n, seed):
        features, y, theta = shifted_features(n, seed=seed)
        rng = np.random.default_rng(seed + 5)
        sizes = np.logspace(0, 3, 60)
        noises = (sizes * (rng.normal(size=(n, 60)) + 3 * rng.normal(size=(n, 1))) for _ in theta)
        padded = [np.vstack([block, np.zeros((60, 3))]) for block in theta]
        return [np.hstack(pair) for pair in zip(features, noises)], y, padded

    features, _, theta = draw(5000, 0)
    fresh, y, _ = draw(4000, 1)
    adaptation = ur.adapt(features, theta, radius=10)
    assert adaptation.adapted and not any("converged" in reason for reason in adaptation.reasons)
    assert np.mean(adaptation.predict(fresh) == y) > accuracy(scores_of(fresh, theta), y) + 0.02


def test_whitening_makes_the_solver_indifferent_to_correlated_features(monkeypatch):
    monkeypatch.setattr("unrisk_fast._learn.ball.MAX_ITERATIONS", 60)
    rng = np.random.default_rng(0)
    mixers = [np.linalg.qr(rng.normal(size=(6, 6)))[0] * np.logspace(0, 3, 6)[:, None] for _ in X]
    features = [Features(x @ mixer) for x, mixer in zip(X, mixers)]
    risk = LinearRisk.of(features, [np.eye(3)[Y]] * 3, np.full(len(Y), 1 / len(Y)))
    model, converged = minimise_in_ball([risk], LinearModel([0 * t for t in THETA], None), 10)
    assert converged and accuracy(sum(model.views(features)), Y) > 0.9
