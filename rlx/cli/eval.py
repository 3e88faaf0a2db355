"""Play a trained policy on fresh episodes, report its return with a 95% interval, and record a video.

examples:
  rlx eval outputs/cartpole_dqn_20270102-120000
  rlx eval outputs/cartpole_dqn_20270102-120000 seed=3 checkpoint=best episodes=100
  rlx eval outputs/cartpole_dqn_20270102-120000 env.time_limit=2000

settings:
  seed        which of the run's seeds (default: the first)
  checkpoint  last (default), best, or a name that a callback saved the policy under
  episodes, epsilon, max_steps
              default to the run's eval.episodes, eval.epsilon and eval.max_steps
  sample      true draws actions from the policy, and false takes the likeliest (default: eval.sample)
  env.KEY     plays on a changed environment, which must have the same observations and actions
  video       true (default) or false
  device      cpu (default), cuda, …

A run of alphago or alphazero plays a match instead, with colours alternating:
  rlx eval outputs/go_alphago_20270102-120000 opponent=gnugo:10 seconds=1 episodes=40

  player, opponent
              search, policy, cloned, random, rollouts:N, gnugo:LEVEL, gtp:COMMAND or another run's
              folder (defaults: search, and the run's env.opponent)
  simulations or seconds
              of each search (default: the run's algo.play_simulations)
  temperature at which policy and cloned draw their moves (default 1)
  timeout     seconds for an engine to answer (default 60)
"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from rlx.cli.arguments import add_run_and_settings
from rlx.core.errors import UsageError
from rlx.core.tables import interval, number

if TYPE_CHECKING:
    from rlx.inference.policy import Policy


def add_arguments(parser: ArgumentParser) -> None:
    add_run_and_settings(parser, "the folder of a run, or of one of its seeds")


def run(arguments: Namespace) -> int:
    from rlx.algorithms.base import PlaysMatches
    from rlx.config.compose import values_of
    from rlx.config.schema import LoadOptions
    from rlx.config.validate import check_options
    from rlx.inference.off_screen import draw_off_screen
    from rlx.inference.policy import load_policy

    draw_off_screen()
    values = {key.removeprefix("eval."): value for key, value in values_of(arguments.settings).items()}
    env = {key.removeprefix("env."): values.pop(key) for key in list(values) if key.startswith("env.")}
    if "env" in values:
        raise UsageError("rlx eval changes the run's own environment, key by key: env.id=…, env.kwargs.size=….")
    which = check_options(LoadOptions, {key: values[key] for key in values.keys() & LoadOptions.model_fields})
    policy = load_policy(arguments.run, which.seed, which.checkpoint, which.device, env=env)
    if isinstance(policy.parts.algorithm, PlaysMatches):
        from rlx.cli.match import report_match

        report_match(policy, values)
    else:
        _report_episodes(policy, values)
    return 0


def _report_episodes(policy: Policy, values: dict[str, Any]) -> None:
    from rlx.config.schema import AssessmentOptions
    from rlx.config.validate import check_options
    from rlx.evaluation.episodes import NO_GAP
    from rlx.inference.assessment import assess, evaluated_with
    from rlx.inference.video import record_video

    options = check_options(AssessmentOptions, values)
    policy = evaluated_with(policy, **options.changes)
    result = assess(policy)
    returns, metrics = result["returns"], result["metrics"]
    print(f"Seed {policy.seed}, {policy.which} policy (step {policy.step:,}), {len(returns)} episode(s)")
    print(f"Return:  {number(result['mean'])}, 95% interval {interval(result['low'], result['high'])}")
    print(f"Range:   {number(min(returns))} to {number(max(returns))}")
    if names := policy.task.agent_names:
        print(f"Agents:  {', '.join(name + ' ' + number(metrics[f'eval/return/{name}']) for name in names)}")
    if result["human_normalised"] is not None:
        print(f"Human:   {result['human_normalised']:.1%} of the way from random play to the human score")
    if "value/predicted" in metrics:
        realised = f", realised {number(metrics['value/realised'])}" if "value/realised" in metrics else f". {NO_GAP}"
        print(f"Value:   predicted {number(metrics['value/predicted'])}{realised}")
    if infos := {tag.removeprefix("eval/info/"): x for tag, x in metrics.items() if tag.startswith("eval/info/")}:
        print(f"Info:    {', '.join(f'{name} {number(value)}' for name, value in infos.items())}")
    print(f"Saved:   {policy.file('eval', '.json')}", flush=True)
    if options.video:
        try:
            print(f"Video:   {record_video(policy)}")
        except UsageError as error:
            if "video" in values:
                raise
            print(f"Video:   none. {error}")
