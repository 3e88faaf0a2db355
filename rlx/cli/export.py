"""Write a trained policy as an ONNX file that takes the environment's own observations.

The file is checked against the live policy before it is written. Needs the onnx extra.

example:
  rlx export outputs/cartpole_dqn_20270102-120000 seed=3 checkpoint=best

settings:
  seed        which of the run's seeds (default: the first)
  checkpoint  last (default) or best
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rlx.cli.arguments import add_run_and_settings
from rlx.core.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    add_run_and_settings(parser, "the folder of a run, or of one of its seeds")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file (default: one in the seed's folder)")


def run(arguments: Namespace) -> int:
    from rlx.config.compose import values_of
    from rlx.config.schema import PolicyOptions
    from rlx.config.validate import check_options

    options = check_options(PolicyOptions, values_of(arguments.settings))
    if arguments.out and (arguments.out.exists() or not arguments.out.parent.is_dir()):
        raise UsageError(f"--out {arguments.out} must be a new file, in a folder that exists.")

    from rlx.trained.export import CHECKED_OBSERVATIONS, export_onnx
    from rlx.trained.policy import load_policy

    policy = load_policy(arguments.run, options.seed, options.checkpoint)
    path = arguments.out or policy.file("policy", ".onnx")
    examples = export_onnx(policy, path)
    print(f"Seed {policy.seed}, {policy.which} policy (step {policy.step:,})")
    for name, example in examples.items():
        print(f"Input:    {name}, {example.dtype}[{', '.join(map(str, ('batch', *example.shape[1:])))}]")
    space = policy.task.action_space
    kind = (
        f"float32[{', '.join(map(str, ('batch', *(space.shape or ()))))}]"
        if policy.task.is_continuous
        else "int64[batch]"
    )
    print(f"Outputs:  action, {kind}; scores")
    print(f"Checked:  it matches the live policy on {CHECKED_OBSERVATIONS} observations from play")
    print(f"Saved:    {path}")
    return 0
