"""What the two detectors share with scikit-learn's estimators."""

from typing import Any

from sklearn.base import BaseEstimator


class Detector(BaseEstimator):
    """Keeps its options as they were given, so that `get_params`, `set_params`, `clone` and the repr work."""

    model: Any = None

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params(deep=False).items() if value is not None}

    def __sklearn_is_fitted__(self) -> bool:
        return self.model is not None
