"""Estimators in scikit-learn's conventions. Needs the ``sklearn`` extra."""

from .._core.errors import import_extra

import_extra("sklearn", "sklearn")

from ._adapted import AdaptedClassifier  # noqa: E402
from ._few_labels import FewLabelClassifier  # noqa: E402

__all__ = ["AdaptedClassifier", "FewLabelClassifier"]
