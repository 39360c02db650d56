"""Each voter's accuracy without labels, beside majority vote and crowd-kit's Dawid-Skene."""

import importlib.util

import numpy as np
from problems import arguments, header, show

import unrisk_fast as ur


def data_sets(folder):
    """(rows, voters) votes with -1 for none, and the truth with -1 for unknown."""
    stored = np.load(folder / "cifar10_votes.npz")
    preds = stored["preds"].astype(int)
    yield "CIFAR-10, 30 models", preds if len(preds) == len(stored["y"]) else preds.T, stored["y"]
    for file in sorted(folder.glob("crowd_*.npz")):
        item, worker, label = np.load(file)["triples"].T
        truth = np.load(file)["truth"]
        votes = np.full((len(truth), worker.max() + 1), -1)
        votes[item, worker] = label
        yield file.stem.replace("_", " "), votes[:, (votes >= 0).any(0)], truth


def dawid_skene(votes):
    import pandas
    from crowdkit.aggregation import DawidSkene

    task, worker = np.nonzero(votes >= 0)
    frame = pandas.DataFrame({"task": task, "worker": worker, "label": votes[task, worker]})
    posterior = DawidSkene(n_iter=100).fit_predict_proba(frame)
    return (
        posterior.reindex(index=range(len(votes)), columns=range(votes.max() + 1))
        .fillna(0)
        .to_numpy()
    )


def score(votes, truth, posterior, accuracies=None):
    """The error of the voters' accuracies, weighted by their votes, and the labels' accuracy."""
    cast = votes >= 0
    checked = (votes >= 0) & (truth >= 0)[:, None]
    if accuracies is None:
        accuracies = (np.take_along_axis(posterior, votes, 1) * cast).sum(0) / cast.sum(0)
    true = (checked & (votes == truth[:, None])).sum(0) / checked.sum(0).clip(1)
    error = np.average(np.abs(accuracies - true), weights=checked.sum(0))
    return f"{error:.3f} / {np.mean((posterior.argmax(1) == truth)[truth >= 0]):.3f}"


if __name__ == "__main__":
    flags = arguments(__doc__)
    peer = importlib.util.find_spec("crowdkit") is not None
    header("data", "ours", "majority vote", *["crowd-kit"] * peer, "our verdict")
    for name, votes, truth in data_sets(flags.data):
        ratings = ur.rate_voters(list(np.where(votes >= 0, votes, np.nan).T))
        counts = np.stack([(votes == c).sum(1) for c in range(votes.max() + 1)], axis=1)
        leaders = counts == counts.max(1, keepdims=True)
        results = [
            score(votes, truth, ratings.posterior, [x.value for x in ratings.accuracy.values()])
        ]
        results += [score(votes, truth, leaders / leaders.sum(1, keepdims=True))]
        results += [score(votes, truth, dawid_skene(votes))] if peer else []
        show(name, *results, ratings.verdict)
