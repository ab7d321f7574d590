"""What the two detectors share with scikit-learn's estimators."""

from sklearn.base import BaseEstimator

from flawlight.api.configured import Configured


class Detector(Configured, BaseEstimator):
    """Has `get_params`, `set_params` and a repr, and can be cloned."""

    def __sklearn_is_fitted__(self) -> bool:
        return self.model is not None
