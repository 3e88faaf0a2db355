"""Write a trained policy as an ONNX file that takes the environment's own observations.

The file is checked against the live policy before it is written. Needs the onnx extra.

example:
  rlx export outputs/cartpole_dqn_20270102-120000 seed=3 checkpoint=best

settings:
  seed        which of the run's seeds (default: the first)
  checkpoint  last (default) or best
  agent       which of several agents (default: each, to a file of its own)
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rlx.cli.arguments import add_run_and_settings
from rlx.core.errors import UsageError, did_you_mean


def add_arguments(parser: ArgumentParser) -> None:
    add_run_and_settings(parser, "the folder of a run, or of one of its seeds")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file (default: one in the seed's folder)")


def run(arguments: Namespace) -> int:
    from rlx.config.compose import values_of
    from rlx.config.schema import ExportOptions
    from rlx.config.validate import check_options

    options = check_options(ExportOptions, values_of(arguments.settings))
    if arguments.out and (arguments.out.exists() or not arguments.out.parent.is_dir()):
        raise UsageError(f"--out {arguments.out} must be a new file, in a folder that exists.")

    from rlx.inference.export import CHECKED_OBSERVATIONS, export_onnx, output_type, subjects_of
    from rlx.inference.policy import load_policy

    policy = load_policy(arguments.run, options.seed, options.checkpoint)
    names = policy.task.agent_names
    if options.agent is not None and options.agent not in names:
        hint = did_you_mean(options.agent, names) if names else "This run has only one, so leave it out."
        raise UsageError(f"Unknown agent={options.agent}. {hint}")
    if arguments.out and names and options.agent is None:
        raise UsageError(f"Each agent is a file of its own. With --out, name one, as in agent={names[0]}.")
    print(f"Seed {policy.seed}, {policy.which} policy (step {policy.step:,})")
    for agent, subject in subjects_of(policy).items():
        if options.agent not in (None, agent):
            continue
        path = arguments.out or policy.file("policy", f"{'_' * bool(agent)}{agent}.onnx")
        with policy.in_use():
            examples = export_onnx(subject, path)
        for name, example in examples.items():
            print(f"Input:    {name}, {example.dtype}{_batched(example.shape[1:])}")
        outputs = [
            f"{part.name}, {output_type(part)}{_batched(part.shape)}" for part in subject.task.action_format.parts
        ]
        print(f"Outputs:  {'; '.join(outputs)}; scores" + "; next_state" * ("state" in examples))
        print(f"Checked:  it matches the live policy on {CHECKED_OBSERVATIONS} observations from play")
        print(f"Saved:    {path}")
    return 0


def _batched(shape: tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, ('batch', *shape)))}]"
