import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator
from synthetic import shifted_features

import unrisk_fast as ur
from unrisk_fast.sklearn import AdaptedClassifier, FewLabelClassifier

GROUPS = {view: [f"{view}{j}" for j in range(6)] for view in "abc"}
NAMES = np.array(["cat", "dog", "eel"])


def frame(k, seed, shift=0.0):
    features, y, _ = shifted_features(k=k, seed=seed)
    return pd.DataFrame(
        np.hstack(features) + shift, columns=np.ravel(list(GROUPS.values()))
    ), NAMES[y]


@pytest.mark.parametrize("k", [2, 3])
def test_a_fitted_classifier_is_adapted_inside_a_cloned_pipeline(k):
    seed = LogisticRegression().fit(*frame(k, 0))
    (x, _), (fresh, y) = (frame(k, s, shift=1.5 * np.sign(seed.coef_[0])) for s in (1, 2))
    x = x.iloc[:, ::-1]
    fresh = fresh.iloc[:, ::-1]
    pipeline = clone(
        make_pipeline(FunctionTransformer(), AdaptedClassifier(seed, GROUPS, radius=4))
    ).fit(x)
    assert seed.score(fresh.iloc[:, ::-1], y) < 0.7 and pipeline.score(fresh, y) > 0.9
    assert pipeline[-1].adaptation_.adapted and pipeline[-1].coef_.shape == seed.coef_.shape
    views = ur.split_linear(pipeline[-1], fresh.iloc[:, ::-1], GROUPS)
    assert np.array_equal(NAMES[sum(views.values()).argmax(1)], pipeline.predict(fresh))


def test_minus_one_marks_unlabelled_rows():
    x, y = frame(3, 0)
    fresh, fresh_y = frame(3, 1)
    few = np.where(np.arange(len(y)) < 15, np.searchsorted(NAMES, y), -1)
    model = AdaptedClassifier(
        LogisticRegression(), [slice(6), slice(6, 12), slice(12, 18)], radius=3
    )
    alone = LogisticRegression().fit(x[:15], y[:15]).score(fresh, fresh_y)
    assert np.mean(NAMES[model.fit(x, few).predict(fresh)] == fresh_y) > max(0.91, alone)
    with pytest.raises(ur.InputError, match="in no group: 'c5'"):
        model.set_params(groups=[slice(6), slice(6, 12), slice(12, 17)]).fit(x, few)


RNG = np.random.default_rng(0)
CENTRES = np.array([[0, 0], [6, 0], [0, 6]])
BLOB = RNG.integers(3, size=600)
POINTS = CENTRES[BLOB] + RNG.normal(size=(600, 2))
MIXTURES = {
    "default": None,
    **{
        kind: GaussianMixture(3, covariance_type=kind, random_state=0)
        for kind in ("tied", "diag", "spherical")
    },
    "fitted": GaussianMixture(3, random_state=0).fit(POINTS),
    "kernels": [KernelDensity().fit(POINTS[c == BLOB]) for c in (2, 0, 1)],
    "mixtures": [GaussianMixture(2, random_state=0).fit(POINTS[c == BLOB]) for c in (1, 2, 0)],
    "callables": [multivariate_normal(centre).logpdf for centre in CENTRES[::-1]],
}


@pytest.mark.parametrize("kind", MIXTURES)
def test_a_few_labels_name_any_mixture(kind):
    y = np.where(np.arange(600) < 9, NAMES[BLOB].astype(object), -1)
    model = clone(FewLabelClassifier(MIXTURES[kind])).fit(POINTS, y)
    assert model.score(POINTS, NAMES[BLOB]) > 0.98 and model.alignment_.valid
    if isinstance(model.mixture_, GaussianMixture):
        expected = model.mixture_.predict_proba(POINTS)[:, model.alignment_.components]
        np.testing.assert_allclose(model.predict_proba(POINTS), expected, atol=1e-9)


def test_open_classes_are_warned_of():
    with pytest.warns(ur.ReliabilityWarning, match="classes open: .*'dog'.*'eel'"):
        make_pipeline(StandardScaler(), FewLabelClassifier(classes=NAMES)).fit(
            POINTS, ["cat"] + [None] * 599
        )


def test_minus_one_is_a_class_where_nan_marks_the_unlabelled():
    x = POINTS[BLOB < 2]
    y = 2 * BLOB[BLOB < 2] - 1
    assert (
        FewLabelClassifier().fit(x, np.where(np.arange(len(y)) < 9, y, np.nan)).score(x, y) > 0.98
    )


TWO_COLUMNS = """estimators_overwrite_params estimators_fit_returns_self readonly_memmap_input
sample_weights_pandas_series sample_weights_not_an_array sample_weights_shape fit_idempotent
sample_weights_not_overwritten fit_check_is_fitted n_features_in"""
CLASSIFIERS = " classifier_data_not_an_array classifiers_classes classifiers_train"
NARROW = "its X has two columns, and three views need three"
EXCEPTIONS = [
    (FewLabelClassifier(), {"-1 marks a row without a label": "classifiers_classes"}),
    (
        AdaptedClassifier(LogisticRegression(), [[0], [1], slice(2, None)]),
        {NARROW: TWO_COLUMNS + CLASSIFIERS},
    ),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "exceptions"), EXCEPTIONS, ids=["few", "adapted"])
def test_scikit_learns_checks(estimator, exceptions):
    failed = {
        x["check_name"] for x in check_estimator(estimator, on_fail=None) if x["status"] == "failed"
    }
    assert failed <= {f"check_{name}" for names in exceptions.values() for name in names.split()}


def test_the_score_skips_the_unlabelled():
    few = np.where(np.arange(600) < 30, BLOB, -1)
    model = FewLabelClassifier().fit(X=POINTS, y=few)
    assert model.score(POINTS, few) == 1
    wrong = np.where(np.arange(600) < 10, (BLOB + 1) % 3, few)
    assert model.score(POINTS, wrong, 1 + (np.arange(600) < 10)) == 0.5


def test_weights_keep_a_flood_of_junk_out_of_the_adaptation():
    seed = LogisticRegression().fit(*frame(3, 0))
    (x, _), (fresh, y) = (frame(3, s, shift=1.5 * np.sign(seed.coef_[0])) for s in (1, 2))
    junk = x * 0 + np.tile(RNG.normal(size=(len(x), 6)), 3)
    model = AdaptedClassifier(seed, GROUPS, radius=4)
    both = pd.concat([x, junk], ignore_index=True)
    assert model.fit(both, sample_weight=np.repeat([1, 0], len(x))).score(fresh, y) > 0.9
    assert model.fit(both).score(fresh, y) < 0.85


@pytest.mark.parametrize("model", [SVC(kernel="linear"), SGDClassifier("log_loss", random_state=0)])
def test_weights_that_feed_no_softmax_are_refused(model):
    x, y = frame(3, 0)
    model.fit(x[:500], y[:500])
    with pytest.raises(ur.InputError, match="softmax"):
        ur.split_linear(model, x, GROUPS)
    with pytest.raises(ur.InputError, match="softmax"):
        AdaptedClassifier(model, GROUPS).fit(x)
    views = ur.split_linear(plain := LinearSVC().fit(x, y), x, GROUPS)
    assert (NAMES[sum(views.values()).argmax(1)] == plain.predict(x)).all()
