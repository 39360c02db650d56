"""One model, its inputs and a reference, beside the usual methods; and a million rows' time."""

import time
from collections import defaultdict

import deployments
import numpy as np
from peers import NANNYML, OUR_VERSIONS
from problems import arguments, header, show

import unrisk_fast as ur


def measured(case):
    valid = case.valid
    now = case.now
    start = time.process_time()
    reference = ur.Reference(y=valid.y, model=valid.p, features=valid.x)
    report = ur.estimate_risk(model=now.p, features=now.x, reference=reference)
    seconds = time.process_time() - start
    ours = report.accuracy
    shift = report.shift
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


if __name__ == "__main__":
    flags = arguments(__doc__, parts=["held_out"], with_data=["tuned_on"])
    if "held_out" in flags.only:
        compare(deployments.held_out(np.random.default_rng(0)))
    if "tuned_on" in flags.only:
        compare(deployments.tuned_on(flags.data, np.random.default_rng(0)))
