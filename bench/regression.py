"""A regression's monitor on real logs beside NannyML's DLE, and what a planned label is worth."""

import time
from functools import partial

import numpy as np
import outages
import pandas as pd
from deployments import packaged
from logs import LABELLED_EVERY, blamed_in, monitored, ours_with_labels, prepared, share
from peers import NANNYML
from problems import arguments, header, show
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import unrisk_fast as ur

HARM = 0.1  # An outage is costly if it adds this share of the reference's MAE.
MODELS = {
    "boosted": lambda: HistGradientBoostingRegressor(max_iter=60, max_depth=5, random_state=0),
    "linear": lambda: Ridge(),
}
TUNED_ON = "air_quality", "beijing", "bike", "houses", "traffic", "turbine"
PLANNED_LABELS = 200
N_PLANS = 300
MOST_ROWS = 6000  # Each of the three parts of a table of prices has at most so many.


def regressor(name, x, y):
    return prepared(MODELS[name]()).fit(x, y).predict


def logs_of(tables, models):
    for seed, (name, table) in enumerate(tables.items()):
        for i, model in enumerate(models):
            rng = np.random.default_rng([seed, i])
            yield outages.deployed(f"{name}, {model}", table, partial(regressor, model), rng)


def mae(rows, output="output"):
    return (rows[output] - rows.y).abs().groupby(rows.window).mean()


def truth_of(log):
    """One row for each later window."""
    truth = mae(log.later).to_frame("truth")
    usual = (log.reference.output - log.reference.y).abs().mean()
    broken = [log.outages.get(window, ("", set())) for window in truth.index]
    truth[["outage", "broken"]] = pd.DataFrame(broken, truth.index)
    harm = truth.truth - mae(log.later, "if_healthy")
    return truth.assign(
        log=log.name,
        usual=usual,
        harm=harm,
        is_costly=harm > HARM * usual,
        is_labelled=(np.arange(len(truth)) % LABELLED_EVERY == 0) & (truth.outage == ""),
    )


def ours(log, truth):
    windows = monitored(log).windows
    estimates = [window.report.mae for window in windows]
    repaired = []
    for window, (_, rows) in zip(windows, log.later.groupby("window")):
        predictions = window.report.predict(model=rows.output, features=rows[log.inputs])
        repaired.append(np.abs(predictions - rows.y).mean())
    return {
        "estimate": [estimate.value for estimate in estimates],
        "low": [estimate.low for estimate in estimates],
        "high": [estimate.high for estimate in estimates],
        "blamed": [blamed_in(window) for window in windows],
        "repaired": repaired,
    }


def dle(log, truth):
    """NannyML's own, as it comes."""
    import nannyml

    nannyml.disable_usage_logging()  # Otherwise it reports each call to its makers.
    texts = dict.fromkeys(log.later[log.inputs].select_dtypes(exclude="number"), object)
    options = {"chunk_period": "D", "metrics": ["mae"], "hyperparameters": {"verbose": -1}}
    estimator = nannyml.DLE(log.inputs, "output", "y", "time", **options)
    with pd.option_context("future.infer_string", False):  # It fails on pandas 3's type for text.
        estimator.fit(log.reference.astype(texts))
        result = estimator.estimate(log.later.drop(columns="y").astype(texts))
    estimates = result.filter(period="analysis").to_df()["mae"]
    return {
        "estimate": list(estimates.value),
        "low": list(estimates.lower_confidence_boundary),
        "high": list(estimates.upper_confidence_boundary),
    }


def no_change(log, truth):
    return {"estimate": truth.usual}


def last_labelled(log, truth):
    return truth.truth.where(truth.is_labelled).ffill()


METHODS = {"ours": ours, "NannyML's DLE": dle, "no change": no_change}
if not NANNYML:
    del METHODS["NannyML's DLE"]
# DLE has no use for late labels.
WITH_LABELS = {"ours": partial(ours_with_labels, metric="mae"), "no change": last_labelled}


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


def error(rows, column="estimate"):
    """The logs have different units, and one outage of a linear model may multiply its MAE by a
    thousand. So each distance is a share of that window's true MAE."""
    return (rows[column] / rows.truth - 1).abs().mean()


def figures(rows):
    """Returns what one method's windows add up to."""
    rows = rows.dropna(axis=1, how="all")
    healthy = rows[rows.outage == ""]
    costly = rows[rows.is_costly]
    sums = {
        "error, healthy": error(healthy),
        "error, outages": error(rows[rows.outage != ""]),
        "error, healthy, between late labels": error(healthy[~healthy.is_labelled], "with_labels"),
    }
    if "low" in rows:
        sums["covered"] = share(rows.truth.between(rows.low, rows.high))
        sums["width"] = ((rows.high - rows.low) / rows.truth).median()
    if "blamed" in rows:
        sums["false blame"] = share(healthy.blamed.map(bool))
        sums["outages named"] = share(costly.blamed == costly.broken)
        sums["harm won back"] = share(((costly.truth - costly.repaired) / costly.harm).clip(-1, 1))
    return sums | {"CPU seconds a window": rows.seconds.mean()}


def by_method(rows):
    return {name: figures(own) for name, own in rows.groupby("method", sort=False)}


def compare(part, logs):
    rows = pd.concat(map(measured, logs), ignore_index=True)
    windows = rows[rows.method == "ours"]
    n_outages = np.sum(windows.outage != "")
    counts = f"{len(windows) - n_outages} healthy windows, {n_outages} outages"
    sums = by_method(rows)
    header(f"{part}: {counts}, {windows.is_costly.sum()} costly", *sums)
    for name in sums["ours"]:
        show(name, *(own.get(name, "") for own in sums.values()))

    names = "error, healthy", "error, outages"
    header(" / ".join(METHODS), *names)
    for log, windows in rows.groupby("log", sort=False):
        sums = by_method(windows).values()
        show(log, *(" / ".join(f"{own[name]:.2f}" for own in sums) for name in names))


def worth_of_a_label(x, y):
    """Yields how many random labels, counted plainly, give the MAE as precisely as one planned
    label does: first without a reference, and then with one."""
    rng = np.random.default_rng(0)
    train, valid, now = (rows[:MOST_ROWS] for rows in np.array_split(rng.permutation(len(y)), 3))
    predict = regressor("boosted", x.iloc[train], y[train])
    predicted = predict(x.iloc[now])
    errors = np.abs(predicted - y[now])
    of_random = errors.var(ddof=1) * (1 / PLANNED_LABELS - 1 / len(now))
    reference = ur.Reference(y=y[valid], model=predict(x.iloc[valid]), features=x.iloc[valid])
    for given in {}, {"reference": reference, "features": x.iloc[now]}:
        estimates = []
        for seed in range(N_PLANS):
            plan = ur.plan_labels(PLANNED_LABELS, model=predicted, metric="mae", rng=seed, **given)
            estimates.append(plan.estimate(y[now][plan.rows]).mae)
        yield of_random / np.mean([(each.value - errors.mean()) ** 2 for each in estimates])
        yield share([each.low <= errors.mean() <= each.high for each in estimates])


def plans(folder):
    header("prices", "worth, no reference", "covered", "worth, with a reference", "covered")
    diamonds = packaged("plotnine", "data/diamonds.csv")
    show("diamonds", *worth_of_a_label(diamonds.drop(columns="price"), diamonds.price.to_numpy()))
    if folder:
        houses = outages.stored(folder, "houses")
        show("houses", *worth_of_a_label(houses.x, houses.y))


if __name__ == "__main__":
    flags = arguments(__doc__, parts=["held_out", "plans"], with_data=["tuned_on"])
    if NANNYML:
        __import__("nannyml")  # Its import takes seconds, which are no part of its time.
    if "held_out" in flags.only:
        compare("held out", logs_of(outages.held_out(), MODELS))
    if "tuned_on" in flags.only:
        tables = {name: outages.stored(flags.data, name) for name in TUNED_ON}
        compare("tuned on", logs_of(tables, ["boosted"]))
    if "plans" in flags.only:
        plans(flags.data)
