"""One model, its inputs and a reference, beside the usual methods; and a million rows' time."""

import time
from collections import defaultdict

import deployments
import numpy as np
from peers import NANNYML, OUR_VERSIONS
from problems import arguments, header, show
from sklearn.ensemble import HistGradientBoostingClassifier

import unrisk_fast as ur


def measured(case):
    valid, now, start = case.valid, case.now, time.process_time()
    reference = ur.Reference(y=valid.y, model=valid.p, features=valid.x)
    report = ur.estimate_risk(model=now.p, features=now.x, reference=reference)
    seconds, ours, shift = time.process_time() - start, report.accuracy, report.shift
    alone = ur.estimate_risk(model=now.p, reference=reference).accuracy
    repaired = report.predict_proba(model=now.p, features=now.x).argmax(1)
    estimates = {"ours": ours.value, "scores alone": alone.value}
    estimates |= {name: peer(now.p, valid.p, valid.y) for name, peer in OUR_VERSIONS.items()}
    start = time.process_time()
    estimates |= {name: peer(now.p, valid.p, valid.y) for name, peer in NANNYML.items()}
    theirs = {f"CPU seconds, {name}": time.process_time() - start for name in NANNYML}
    blamed = set(shift.columns) if shift.kind == "broken columns" else set()
    return {name: abs(value - now.accuracy) for name, value in estimates.items()} | {
        "covered": ours.low <= now.accuracy <= ours.high,
        "width": ours.high - ours.low,
        "covered, scores alone": alone.low <= now.accuracy <= alone.high,
        "right columns": blamed == set(case.broken),
        "won back": np.mean(repaired == now.y) - now.accuracy,
        "promised": shift.gain,
        "CPU seconds": seconds,
        **theirs,
    }


def compare(cases):
    groups = defaultdict(list)
    for case in cases:
        groups[case.group].append(measured(case))
    header("", *(f"{group}, {len(rows)} cases" for group, rows in groups.items()))
    for name, first in groups["calm"][0].items():
        means = [np.mean([row[name] for row in rows]) for rows in groups.values()]
        show(name, *(f"{x:.0%}" if isinstance(first, bool | np.bool_) else x for x in means))


def million():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1_020_000, 8), np.float32) @ rng.standard_normal((8, 50), np.float32)
    x += 2 * rng.standard_normal(x.shape, np.float32)
    y = x[:, 0] + np.abs(x[:, 1]) - x[:, 2] + rng.logistic(size=len(x)) > 2
    model = HistGradientBoostingClassifier(random_state=0).fit(x[:10_000], y[:10_000])
    valid, x, y = (x[10_000:20_000], y[10_000:20_000]), x[20_000:], y[20_000:]
    header("a million rows of 50 columns", "true", "estimate", "CPU seconds", "to repair them all")
    for change in 1, np.where(np.arange(50), 1, 0.1), rng.uniform(0.5, 1.5, 50):
        now = (x * change).astype(np.float32)
        given, scores = (
            {"model": model.predict_proba(now), "features": now},
            model.predict_proba(valid[0]),
        )
        start = time.process_time()
        report = ur.estimate_risk(**given, reference=(None, valid[1], scores, valid[0]))
        middle = time.process_time()
        report.predict_proba(**given)
        times = (f"{x:.1f}" for x in (middle - start, time.process_time() - middle))
        show(
            report.shift.kind,
            float(np.mean(given["model"].argmax(1) == y)),
            report.accuracy,
            *times,
        )


if __name__ == "__main__":
    flags = arguments(__doc__, parts=["held_out", "million"], with_data=["tuned_on"])
    for part in flags.only:
        if part == "million":
            million()
        else:
            rng, is_held_out = np.random.default_rng(0), part == "held_out"
            compare(
                deployments.held_out(rng) if is_held_out else deployments.tuned_on(flags.data, rng)
            )
