"""What a run came to."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any


@dataclass(frozen=True)
class RunResult:
    path: Path
    summaries: list[dict[str, Any]]  # One for each seed, as in its summary.json.
    signal: int | None = None  # The one that interrupted the run.
    error: BaseException | None = None  # The one that stopped it.

    @property
    def returns(self) -> dict[int, float]:
        """The final `eval/return` of each seed that finished."""
        finished = (summary for summary in self.summaries if summary["status"] == "finished")
        return {summary["seed"]: summary["latest"]["eval/return"] for summary in finished}

    @property
    def failures(self) -> dict[int, str]:
        return {summary["seed"]: summary["failure"] for summary in self.summaries if summary["failure"]}

    @property
    def is_over(self) -> bool:
        """No seed has anything left to do."""
        return all(own["status"] in ("finished", "failed") and not own.get("can_resume") for own in self.summaries)

    @property
    def objective(self) -> float:
        """The mean final return, to be maximised. It is NaN unless every seed finished."""
        returns = self.returns
        return fmean(returns.values()) if len(returns) == len(self.summaries) else math.nan
