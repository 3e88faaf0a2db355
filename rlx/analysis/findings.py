"""What a study's figures show, in plain sentences that are made from its own numbers."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from rlx.analysis.groups import Group, by_environment
from rlx.analysis.statistics import Estimate, interquartile_mean
from rlx.config.schema import Finding
from rlx.core.tables import number


def findings(groups: list[Group], wanted: Sequence[Finding]) -> Iterator[str]:
    environments = by_environment(groups)
    for environment, rivals in environments.items():
        for finding in wanted:
            measured = [(group.label, value) for group in rivals if (value := _measure(group, finding))]
            if ranked := sorted(measured, key=lambda pair: -float(pair[1].value)):
                place = f", on {environment}" * (len(environments) > 1)
                figures = "; ".join(f"{label} {number(float(estimate.value))}" for label, estimate in ranked)
                yield f"{finding.what}{place}: {figures}.{_verdict(ranked)}"


def _measure(group: Group, finding: Finding) -> Estimate | None:
    if finding.over == "end":
        return group.final(finding.tag)
    if group.largest_run:  # Only its means were logged. The mean of their intervals is wider than the true one.
        curve = group.aggregate(finding.tag)
        return curve and Estimate(*(np.asarray(np.nanmean(part)) for part in curve[1]))
    means = [record.curves[finding.tag].values.mean() for record in group.counted if finding.tag in record.curves]
    return interquartile_mean(np.array(means)) if means else None


def _verdict(ranked: list[tuple[str, Estimate]]) -> str:
    if len(ranked) == 1:
        return ""
    if any(math.isnan(estimate.low) for _, estimate in ranked):
        return " With one seed, any difference may be chance."
    # A gap counts where every interval above it is clear of every one below.
    gaps = [
        place
        for place in range(1, len(ranked))
        if min(float(x.low) for _, x in ranked[:place]) > max(float(x.high) for _, x in ranked[place:])
    ]
    if not gaps:
        return " The intervals overlap, so this order may be chance."
    if len(gaps) == len(ranked) - 1:
        return " No intervals overlap, so this order is clear."
    tiers = [" and ".join(label for label, _ in ranked[start:end]) for start, end in pairwise([0, *gaps, len(ranked)])]
    return f" The intervals set apart only these: {', then '.join(tiers)}."
