"""A user's keyword arguments as a checked recipe."""

import re
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from flawlight.errors import InputError

Method = Literal["point", "bayesian", "low-rank", "dropout", "ensemble", "langevin", "laplace"]
"""The ways in which a network can be learnt."""

Settings = TypeVar("Settings", bound=BaseModel)


def checked(kind: type[Settings], /, **values: Any) -> Settings:
    """Return settings of one kind, made from a user's keyword arguments.

    Args:
        kind: The pydantic model that describes the settings.
        **values: The user's values.

    Raises:
        InputError: If a value is unknown or not allowed. The message names the first such setting.
    """
    try:
        return kind(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        cause = re.sub(
            "^Input should be (a valid )?", lambda start: "must be a " if start[1] else "must be ", cause
        )
        cause = cause.partition(", unable to parse")[0].replace("a integer", "a whole number")
        raise InputError(": ".join([*map(str, problem["loc"][:1]), cause])) from error
