"""Play a trained policy and write its episodes as a Minari data set. Needs the minari extra.

examples:
  rlx record outputs/cartpole_ppo_20270102-120000 episodes=50 --out expert
  rlx train algo=behavior_cloning env=cartpole algo.dataset=expert

settings:
  seed        which of the run's seeds (default: the first)
  checkpoint  last (default) or best
  episodes    how many to record (default: the run's eval.episodes)
  epsilon     the chance of a random action (default: the run's eval.epsilon)
  max_steps   where an episode is cut (default: as in the run's evaluations)
"""

import dataclasses
import shlex
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean

from rlx.cli.arguments import add_run_and_settings
from rlx.core.errors import UsageError
from rlx.core.tables import number


def add_arguments(parser: ArgumentParser) -> None:
    add_run_and_settings(parser, "the folder of a run, or of one of its seeds")
    parser.add_argument("--out", metavar="FOLDER", help="a new folder (default: one in the seed's folder)")


def run(arguments: Namespace) -> int:
    from rlx.config.compose import values_of
    from rlx.config.schema import PlayOptions
    from rlx.config.validate import check_options
    from rlx.core.imports import import_extra
    from rlx.envs.datasets import Episode
    from rlx.envs.recording import dataset_id, environment_spec, save_dataset
    from rlx.inference.play import play_episodes
    from rlx.inference.policy import load_policy
    from rlx.run.storage.folder import check_unused, create_folder

    options = check_options(PlayOptions, values_of(arguments.settings))
    import_extra("minari", "rlx record", "minari")
    policy = load_policy(arguments.run, options.seed, options.checkpoint)
    if policy.task.agent_names:
        raise UsageError("A Minari data set holds one agent's episodes, and this run has several agents.")
    plan = dataclasses.replace(policy.parts.evaluator, **options.changes)
    out = arguments.out or str(policy.file("dataset", "-v0"))
    check_unused(out, option="--out ")
    dataset_id(Path(out))  # A name that Minari cannot take is refused before its folder is made.
    folder, returns, lengths = create_folder(out, ""), [], []

    def episodes() -> Iterator[Episode]:
        for episode in islice(play_episodes(policy, plan.epsilon, plan.limit, plan.episodes), plan.episodes):
            returns.append(episode.rewards.sum())
            lengths.append(len(episode.rewards))
            yield episode

    description = f"{policy.task.name}, seed {policy.seed} after {policy.step:,} steps, with epsilon {plan.epsilon}"
    metadata = {"algorithm_name": policy.parts.config.names["algo"], "description": description}
    try:
        with policy.in_use():
            spec = environment_spec(policy.task, policy.parts.config.env)
            save_dataset(folder, policy.task, episodes(), spec, metadata)
    except BaseException:
        shutil.rmtree(Path(folder, "data"), ignore_errors=True)  # Half a data set would pass for a whole one.
        raise
    print(f"Seed {policy.seed}, {policy.which} policy (step {policy.step:,})")
    print(f"Recorded:  {len(returns)} episode(s), {sum(lengths):,} steps, mean return {number(fmean(returns))}")
    if spec is None:
        print(f"Note:      {policy.task.name} is registered with objects that Minari cannot store, or recover it from.")
    print(f"Use it:    algo.dataset={shlex.quote(str(folder))}")
    return 0
