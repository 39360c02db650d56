"""A monitor left on, on real logs in their own time order with a few outages, beside NannyML."""

import time
from functools import partial

import numpy as np
import outages
import pandas as pd
from peers import NANNYML
from problems import arguments, header, show
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unrisk_fast as ur
from unrisk_fast import baselines

# An outage is costly if it costs this much accuracy. A window is down if it lies as far below the
# reference.
HARM = 0.02
LABELLED_EVERY = 3
MODELS = {
    "boosted": lambda: HistGradientBoostingClassifier(max_iter=60, max_depth=5, random_state=0),
    "linear": lambda: LogisticRegression(C=0.3, max_iter=300),
}


def prepared(model):
    categories = OneHotEncoder(handle_unknown="ignore", max_categories=20, sparse_output=False)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=categories
    )
    return make_pipeline(encoder, model)


def classifier(name, x, y):
    model = prepared(MODELS[name]()).fit(x, y)
    return lambda rows: model.predict_proba(rows)[:, 1]


def logs_of(tables, models):
    for seed, (name, table) in enumerate(tables.items()):
        is_training = table.window < outages.STRETCH * table.window.max()
        cut = np.median(table.y[is_training]) if table.cut is None else table.cut
        classes = table._replace(y=(table.y > cut).astype(int))
        for i, model in enumerate(models):
            rng = np.random.default_rng([seed, i])
            yield outages.deployed(f"{name}, {model}", classes, partial(classifier, model), rng)


def accuracy(rows, output="output"):
    return ((rows[output] > 0.5) == rows.y).groupby(rows.window).mean()


def truth_of(log):
    """One row for each later window."""
    truth = accuracy(log.later).to_frame("truth")
    usual = np.mean((log.reference.output > 0.5) == log.reference.y)
    broken = [log.outages.get(window, ("", set())) for window in truth.index]
    truth[["outage", "broken"]] = pd.DataFrame(broken, truth.index)
    return truth.assign(
        log=log.name,
        usual=usual,
        is_costly=accuracy(log.later, "if_healthy") - truth.truth > HARM,
        is_down=usual - truth.truth > HARM,
        is_labelled=(np.arange(len(truth)) % LABELLED_EVERY == 0) & (truth.outage == ""),
    )


def monitored(log, **options):
    valid = log.reference
    later = log.later
    reference = ur.Reference(
        y=valid.y, model=valid.output, features=valid[log.inputs], times=valid.time
    )
    given = {"model": later.output, "features": later[log.inputs], "times": later.time}
    return ur.monitor(**given, every="1d", reference=reference, **options)


def blamed_in(window):
    shift = window.report.shift
    return set(shift.columns) if shift and shift.kind == "broken columns" else set()


def ours(log, truth):
    windows = monitored(log).windows
    estimates = [window.report.accuracy for window in windows]
    return {
        "estimate": [estimate.value for estimate in estimates],
        "low": [estimate.low for estimate in estimates],
        "high": [estimate.high for estimate in estimates],
        "blamed": [blamed_in(window) for window in windows],
        "alerts": [window.state == "alert" for window in windows],
        "cannot_tell": [window.state == "cannot tell" for window in windows],
    }


def ours_with_labels(log, truth, metric="accuracy"):
    rows = np.flatnonzero(log.later.window.map(truth.is_labelled))
    windows = monitored(log, labels=(rows, log.later.y.to_numpy()[rows])).windows
    return [getattr(window.report, metric).value for window in windows]


def nannyml(log, truth):
    """CBPE and the univariate drift alerts, all as they come. Only a fall counts as an alert."""
    import nannyml

    nannyml.disable_usage_logging()  # Otherwise it reports each call to its makers.
    valid, later = (
        rows.assign(guess=(rows.output > 0.5).astype(int)) for rows in (log.reference, log.later)
    )
    chunks = {"timestamp_column_name": "time", "chunk_period": "D"}
    columns = {"y_pred": "guess", "y_pred_proba": "output", "y_true": "y"}
    cbpe = nannyml.CBPE(["accuracy"], problem_type="classification_binary", **columns, **chunks)
    estimates = cbpe.fit(valid).estimate(later.drop(columns="y"))
    estimates = estimates.filter(period="analysis").to_df()["accuracy"]
    drift = nannyml.UnivariateDriftCalculator(log.inputs, **chunks).fit(valid).calculate(later)
    drifted = drift.filter(period="analysis").to_df().xs("alert", axis=1, level=2).eq(True)
    return {
        "estimate": list(estimates.value),
        "low": list(estimates.lower_confidence_boundary),
        "high": list(estimates.upper_confidence_boundary),
        "blamed": [{name for name, _ in row.index[row]} for _, row in drifted.iterrows()],
        "alerts": list(estimates.alert & (estimates.value < estimates.lower_threshold)),
    }


def no_change(log, truth):
    return {"estimate": truth.usual}


def last_labelled(log, truth):
    return truth.truth.where(truth.is_labelled).ffill()


def cot(log, truth):
    def chances(rows):
        return np.column_stack([1 - rows.output, rows.output])

    valid = chances(log.reference), log.reference.y.to_numpy()
    windows = log.later.groupby("window")
    return {"estimate": [baselines.cot(chances(rows), *valid) for _, rows in windows]}


METHODS = {"ours": ours, "NannyML": nannyml, "no change": no_change, "COT": cot}
if not NANNYML:
    del METHODS["NannyML"]
# The other methods have no use for late labels.
WITH_LABELS = {"ours": ours_with_labels, "no change": last_labelled}


def measured(log):
    """Returns one row for each method and window."""
    truth = truth_of(log)
    tables = []
    for name, method in METHODS.items():
        start = time.process_time()
        answers = method(log, truth)
        seconds = (time.process_time() - start) / len(truth)
        late = WITH_LABELS[name](log, truth) if name in WITH_LABELS else answers["estimate"]
        tables.append(truth.assign(**answers, method=name, seconds=seconds, with_labels=late))
    return pd.concat(tables).reset_index()


def share(flags):
    return f"{np.mean(flags):.0%}" if len(flags) else ""


def figures(rows):
    """Returns what one method's windows add up to."""
    rows = rows.dropna(axis=1, how="all").assign(error=(rows.estimate - rows.truth).abs())
    healthy = rows[rows.outage == ""]
    costly = rows[rows.is_costly]
    unlabelled = healthy[~healthy.is_labelled]
    sums = {
        "error, healthy": healthy.error.mean(),
        "error, outages": rows.error[rows.outage != ""].mean(),
        "error, healthy, between late labels": (unlabelled.with_labels - unlabelled.truth)
        .abs()
        .mean(),
    }
    if "blamed" in rows:
        sums |= {
            "covered": share(rows.truth.between(rows.low, rows.high)),
            "width": (rows.high - rows.low).mean(),
            "false blame": share(healthy.blamed.map(bool)),
            "outages named": share(costly.blamed == costly.broken),
            "named, perhaps among others": share(costly.blamed >= costly.broken),
            "false alerts": share(healthy.alerts[~healthy.is_down]),
            "outages with no alert": share(costly.alerts[costly.is_down].eq(False)),
            "healthy but down, with no alert": share(healthy.alerts[healthy.is_down].eq(False)),
        }
    if "cannot_tell" in rows:
        falls = costly[costly.is_down]
        sums["outages passed over"] = share(falls.alerts.eq(False) & falls.cannot_tell.eq(False))
        sums["cannot tell, sound windows"] = share(healthy.cannot_tell[~healthy.is_down])
    elif "alerts" in rows:
        sums["outages passed over"] = sums["outages with no alert"]
    return sums | {"CPU seconds a window": rows.seconds.mean()}


def by_method(rows):
    return {name: figures(own) for name, own in rows.groupby("method", sort=False)}


def show_all(part, rows):
    windows = rows[rows.method == "ours"]
    n_outages = np.sum(windows.outage != "")
    counts = f"{len(windows) - n_outages} healthy windows, {n_outages} outages"
    sums = by_method(rows)
    header(f"{part}: {counts}, {windows.is_costly.sum()} costly", *sums)
    for name in sums["ours"]:
        show(name, *(own.get(name, "") for own in sums.values()))


def show_each_log(rows):
    names = "error, healthy", "error, outages", "covered", "false blame", "outages named"
    names += ("false alerts",)
    header(" / ".join(METHODS), *names)
    for log, windows in rows.groupby("log", sort=False):
        sums = by_method(windows).values()
        cells = ([own[name] for own in sums if own.get(name, "") != ""] for name in names)
        show(log, *(" / ".join(map(shortened, cell)) for cell in cells))


def shortened(cell):
    return cell if isinstance(cell, str) else f"{cell:.3f}".removeprefix("0")


def show_mistakes(rows):
    """Lists the windows in which we blamed, alerted or kept silent wrongly."""
    rows = rows[rows.method == "ours"]
    is_healthy = rows.outage == ""
    alerts = rows.alerts.astype(bool)
    is_wrong = (rows.blamed != rows.broken) & (is_healthy | rows.is_costly)
    is_wrong |= alerts & is_healthy & ~rows.is_down
    is_wrong |= ~alerts & rows.is_costly & rows.is_down
    names = ["log", "window", "outage", "broken", "blamed", "alerts", "usual", "truth", "estimate"]
    header(*names)
    for cells in rows.loc[is_wrong, names].itertuples(index=False):
        show(*(", ".join(sorted(cell)) if isinstance(cell, set) else cell for cell in cells))


def compare(part, logs):
    rows = pd.concat(map(measured, logs), ignore_index=True)
    show_all(part, rows)
    show_each_log(rows)
    show_mistakes(rows)


if __name__ == "__main__":
    flags = arguments(__doc__, parts=["held_out"], with_data=["tuned_on"])
    if NANNYML:
        __import__("nannyml")  # Its import takes seconds, which are no part of its time.
    if "held_out" in flags.only:
        compare("held out", logs_of(outages.held_out(), MODELS))
    if "tuned_on" in flags.only:
        compare("tuned on", logs_of(outages.tuned_on(flags.data), ["boosted"]))
