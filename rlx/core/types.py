"""Shared annotations. The ranges on a constructor's arguments are what the config is checked against."""

from typing import Annotated, Any

import numpy.typing as npt
from pydantic import Field

Array = npt.NDArray[Any]

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveFraction = Annotated[float, Field(gt=0, le=1)]
