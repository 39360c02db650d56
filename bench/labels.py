"""What a label is worth, beside counting and ppi_py; ranking models; and a plan's time."""

import time

import deployments
import numpy as np
import ppi_py
from problems import arguments, header, show
from scipy.special import expit

import unrisk_fast as ur

LABELS = 200
DRAWS = 200
ROWS = 10_000


def held_out(rng):
    """Each set's name, its models' probabilities or votes, and its labels."""
    for name, make in deployments.PACKAGED.items():
        x, y, _ = make()
        train, rest = (rows[:ROWS] for rows in np.array_split(rng.permutation(len(y)), 2))
        models = (
            new().fit(x[train[:3000]], y[train[:3000]]) for new in deployments.MODELS.values()
        )
        yield name, np.array([model.predict_proba(x[rest]) for model in models]), y[rest]


def tuned_on(folder):
    for name in "civilcomments", "multinli", "cifar10_probs":
        stored = np.load(folder / f"{name}.npz")
        yield name, stored["probs"][:, :ROWS].astype(float), stored["y"][:ROWS].astype(int)
    for file in sorted(folder.glob("llm_*.npz")):
        stored = np.load(file)
        yield file.stem, stored["votes"].T.astype(int), stored["y"].astype(int)


def worth(estimates, true, n_rows):
    """In random labels that are counted, by error and by width; and the coverage."""
    value, low, high = np.transpose(estimates)
    variance = true * (1 - true) / LABELS * (1 - LABELS / n_rows)
    by_error = np.mean((value - true) ** 2)
    by_width = np.mean((high - low) / 3.92) ** 2
    covered = np.mean((low <= true) & (true <= high))
    return f"{variance / by_error:.1f} / {variance / by_width:.1f} / {covered:.0%}"


def one_model(name, p, y, rng):
    right = 1.0 * (p.argmax(1) == y)
    confidence = p.max(1)

    def planned(_):
        plan = ur.plan_labels(LABELS, model=p, rng=rng)
        return vars(plan.estimate(y[plan.rows]).accuracy).values()

    def random(rows):
        return vars(ur.estimate_risk(model=p, labels=(rows, y[rows])).accuracy).values()

    def peer(rows):
        given = right[rows], confidence[rows], np.delete(confidence, rows)
        return np.r_[ppi_py.ppi_mean_pointestimate(*given), *ppi_py.ppi_mean_ci(*given, 0.05)]

    draws = [rng.choice(len(y), LABELS, False) for _ in range(DRAWS)]
    cells = []
    times = []
    for method in planned, random, peer:
        start = time.process_time()
        cells.append(worth([list(method(rows)) for rows in draws], right.mean(), len(y)))
        times.append(f"{(time.process_time() - start) / DRAWS * 1e3:.1f}")
    show(name, *cells, " / ".join(times))


def several_models(name, outputs, y, rng):
    models = list(outputs)
    right = (outputs.argmax(2) if outputs.ndim == 3 else outputs) == y
    true = right.mean(1)
    few = []
    regrets = []
    covered = []
    for _ in range(DRAWS // 4):
        rows = rng.choice(len(y), 20, False)
        ours = [
            x.value for x in ur.compare_models(models, labels=(rows, y[rows])).accuracy.values()
        ]
        few.append(np.abs([ours - true, right[:, rows].mean(1) - true]).mean(1))
        plan = ur.plan_labels(100, models=models, rng=rng)
        ranking = plan.estimate(y[plan.rows])
        counted = right[:, rng.choice(len(y), 100, False)].mean(1) + rng.random(len(true)) / 1e6
        regrets.append(true.max() - true[[ranking.best, counted.argmax()]])
        covered += [x.low <= t <= x.high for x, t in zip(ranking.accuracy.values(), true)]
    blind = ur.compare_models(models)
    held = sum(x.low <= t <= x.high for x, t in zip(blind.accuracy.values(), true))
    pairs = (" / ".join(f"{x:.3f}" for x in np.mean(each, 0)) for each in (few, regrets))
    without = f"{true.max() - true[blind.best]:.3f}, {held} of {len(true)}"
    show(name, *pairs, f"{np.mean(covered):.0%}", without)


def compare(sets, rng):
    sets = list(sets)
    header("data", "our plan", "ours, random labels", "ppi_py, the same labels", "ms of CPU")
    for name, outputs, y in sets:
        if outputs.ndim == 3:
            one_model(name, outputs[1], y, rng)
    header("data", "error, 20 labels", "regret, 100 labels", "covered", "no labels")
    for each in sets:
        several_models(*each, rng)


def planning_time(rng):
    p = expit(3 * rng.standard_normal(10_000_000))
    start = time.process_time()
    ur.plan_labels(LABELS, model=p)
    print(f"\nPlanning on {len(p):,} rows takes {time.process_time() - start:.2f} s of CPU.")


if __name__ == "__main__":
    flags = arguments(__doc__, parts=["held_out", "time"], with_data=["tuned_on"])
    rng = np.random.default_rng(0)
    for part in flags.only:
        if part == "time":
            planning_time(rng)
        else:
            compare(held_out(rng) if part == "held_out" else tuned_on(flags.data), rng)
