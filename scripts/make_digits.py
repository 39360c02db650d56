"""Writes the demo's images from scikit-learn's bundled digits.

They are the test set of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(UCI Machine Learning Repository, 1998), under CC BY 4.0.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

images, labels = load_digits(return_X_y=True)
target = Path(__file__).resolve().parents[1] / "src/unrisk_fast/_demo/digits.npz"
np.savez_compressed(target, images=images.astype(np.uint8), labels=labels.astype(np.uint8))
