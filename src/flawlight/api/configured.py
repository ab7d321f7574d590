"""The options of a detector."""

from inspect import signature
from typing import Any


class Configured:
    """Keeps each argument of its class as it was given, under its own name, as scikit-learn expects."""

    model: Any = None

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name in signature(type(self)).parameters:
            setattr(self, name, arguments[name])

    def _given(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in sorted(signature(type(self)).parameters)}
        return {name: value for name, value in values.items() if value is not None}
