"""Loads one seed's policy from a run's folder, with nothing else to go on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlx.inference.changed_env import on_changed_env
from rlx.run.policy import Policy, build_policy
from rlx.run.storage.policies import parse_policy_path, read_policies

__all__ = ["Policy", "load_policy"]


def load_policy(
    run: str | Path,
    seed: int | None = None,
    checkpoint: str = "last",
    device: str = "cpu",
    *,
    env: Mapping[str, Any] | None = None,
) -> Policy:
    """`run` is a run's folder, a seed's folder or a policy file. The seed defaults to the run's first.

    `env` changes keys of the environment, as in `{"kwargs": {"size": 5}}` or `{"kwargs.size": 5}`.
    """
    named = parse_policy_path(Path(run))
    config, working_directory = named.run.read_config()
    seed = next(choice for choice in (seed, named.seed, config.seed) if choice is not None)
    stored = read_policies(named.run, config, [seed], named.which or checkpoint)[seed]
    policy = build_policy(config, working_directory, stored, device)
    return on_changed_env(policy, stored, env) if env else policy
