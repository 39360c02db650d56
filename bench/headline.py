"""The README's comparisons, on data sets that come with packages, beside NannyML and ppi_py."""

import deployments
import labels
import numpy as np
import one_model
from problems import arguments

if __name__ == "__main__":
    arguments(__doc__, data=False)
    one_model.compare(deployments.held_out(np.random.default_rng(0)))
    labels.compare(labels.held_out(rng := np.random.default_rng(0)), rng)
