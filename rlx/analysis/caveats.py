"""What a table of groups leaves out, or does not show."""

import textwrap
from collections.abc import Iterator

from rlx.analysis.groups import Group, by_environment
from rlx.analysis.records import SeedRecord
from rlx.analysis.settings import BUDGETS, differing_keys
from rlx.run.storage.folder import MOST_SEED_FOLDERS


def caveats(groups: list[Group]) -> Iterator[str]:
    """All that a reader should know before trusting the table."""
    for environment, rivals in by_environment(groups).items():
        if set(BUDGETS) & set(differing_keys([group.settings for group in rivals])):
            yield f"{environment}: the budgets are unequal, so the rows are not at the same step."
        for group in rivals:
            yield from (f"{environment}, {group.label}: {caveat}." for caveat in _caveats_of(group))


def _caveats_of(group: Group) -> Iterator[str]:
    def seeds(records: list[SeedRecord]) -> str:
        return f"seed{'s' * (len(records) > 1)} " + textwrap.shorten(
            ", ".join(str(record.seed) for record in records), 100
        )

    if missing := group.with_status("missing"):
        yield f"{seeds(missing)} missing, with no metrics in {missing[0].run}"
    for record in group.with_status("failed"):
        yield f"seed {record.seed} is left out, as it failed {record.summary['failure']}"
    if unfinished := group.with_status("unfinished"):
        use = "left out" if group.with_status("finished") else "shown up to the last step that all have reached"
        yield f"{seeds(unfinished)} unfinished, and {use}"
    if len(lengths := {record.steps for record in group.counted}) > 1:
        ending = "" if group.largest_run else "; curves end at the shortest"
        yield f"the seeds have unequal lengths, {min(lengths):,} to {max(lengths):,} steps{ending}"
    if group.largest_run:
        yield f"with over {MOST_SEED_FOLDERS} seeds in a run, the numbers are plain means with normal intervals"
        if len(group.counted) > group.largest_run.config.seeds:
            yield f"the curves are those of {group.largest_run.run} alone"
    if group.repeats:
        yield f"{len(group.repeats)} repeat(s) of the same settings and seed counted once"
