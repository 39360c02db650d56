"""Other estimates of accuracy from (scores, the reference's scores, its labels)."""

import importlib.util

import pandas as pd

from unrisk_fast._monitor.backtest import PEERS


def cbpe(p, reference, y):
    """NannyML's own, on probabilities."""
    import nannyml

    nannyml.disable_usage_logging()  # or it reports each call to its makers
    k = p.shape[1]

    def frame(chances, **more):
        return pd.DataFrame(chances).add_prefix("p").assign(guess=chances.argmax(1), **more)

    estimator = nannyml.CBPE(
        metrics=["accuracy"],
        y_pred="guess",
        y_pred_proba="p1" if k == 2 else {c: f"p{c}" for c in range(k)},
        y_true="y",
        problem_type="classification_binary" if k == 2 else "classification_multiclass",
        chunk_number=1,
    )
    result = estimator.fit(frame(reference, y=y)).estimate(frame(p))
    return float(result.filter(period="analysis").to_df()["accuracy", "value"].iloc[0])


OUR_VERSIONS = PEERS
NANNYML = {"NannyML's CBPE": cbpe} if importlib.util.find_spec("nannyml") else {}
