"""Shared annotations. The ranges on a constructor's arguments are what the config is checked against."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy.typing as npt
from pydantic import AfterValidator, Field

Array = npt.NDArray[Any]
Metrics = Mapping[str, Array | float]  # By tag: a value for each seed, or one for all. NaN means that there is none.

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveFraction = Annotated[float, Field(gt=0, le=1)]
# Stored in full, so that the run resumes from any directory.
InputPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]

Unit = Literal["steps", "episodes", "sweeps", "examples", "games"]
