"""Single updates of a tabular learner, written out term by term."""

from collections.abc import Iterator
from contextlib import closing

from rlx.algorithms.tabular.learner import TableUpdate, Tabular
from rlx.core.errors import UsageError
from rlx.envs.collector import Collector
from rlx.envs.task import LONGEST_EPISODE, Task
from rlx.run.build import Parts

_NAMES = {"sarsa": "SARSA", "expected_sarsa": "Expected SARSA", "q_learning": "Q-learning"}


def explain_updates(parts: Parts, count: int, after: int) -> Iterator[str]:
    """The learner makes `after` updates in silence first."""
    config, algorithm, task = parts.config, parts.algorithm, parts.evaluator.task
    method = config.algo.get("method")
    if not isinstance(algorithm, Tabular) or method not in _NAMES:
        raise UsageError(
            f"rlx explain update follows algo=q_learning, sarsa or expected_sarsa, not {config.names['algo']}."
        )
    if config.algo["double"] or config.algo["n_step"] > 1 or config.algo["dataset"] or "capacity" in config.replay:
        raise UsageError(
            "rlx explain update follows one table's one-step updates. Leave out double, n_step, dataset and replay."
        )
    if (config.seeds, task.num_envs) != (1, 1):
        raise UsageError("rlx explain update follows one seed in one environment. Leave out seeds and env.num_envs.")

    name = _NAMES[method] if task.actions > 1 else "TD(0)"
    yield f"{name} on {task.name}, with γ = {algorithm.gamma:g}. The error is the prediction less the target."
    collector = Collector(task, config.seed_list, parts.evaluator.rewards, algorithm.gamma, 1, LONGEST_EPISODE)
    with closing(collector):
        collector.open()
        for number in range(1, after + count + 1):
            update = algorithm.explained_step(collector)
            if number > after:
                yield f"\n{number}. " + "\n   ".join(_lines(update, task, method, algorithm.gamma))


def _lines(update: TableUpdate, task: Task, method: str, gamma: float) -> Iterator[str]:
    model, has_choice = task.model, task.actions > 1

    def state_name(state: int) -> str:
        return model.state_name(state) if model else f"state {state}"

    def action_name(action: int) -> str:
        return model.action_name(action) if model else f"action {action}"

    here, there, action = state_name(update.state), state_name(update.next_state), action_name(update.action)
    estimate = f"Q({here}, {action})" if has_choice else f"V({here})"
    reward, old, target, error = map(_number, (update.reward, update.old, update.target, update.old - update.target))
    yield f"From {here}, {action} pays {reward} and {'ends in' if update.terminal else 'leads to'} {there}."
    yield f"prediction  {estimate} = {old}"
    if update.terminal or not gamma:
        yield f"target      r = {target}, since nothing {'follows' if gamma else 'later counts'}"
    else:
        next_action = action_name(update.next_action) if update.next_action >= 0 else "a′"
        bootstraps = {
            "sarsa": f"Q({there}, {next_action})",
            "expected_sarsa": f"Σ π(a) Q({there}, a)",
            "q_learning": f"max Q({there}, ·)",
        }
        bootstrap = bootstraps[method] if has_choice else f"V({there})"
        next_value = _operand((update.target - update.reward) / gamma)
        yield f"target      r + γ {bootstrap} = {reward} + {gamma:g} × {next_value} = {target}"
    yield f"error       {old} − {_operand(update.target)} = {error}"
    if update.old == update.target:
        yield f"update      {estimate} stays {old}"
    else:
        rate = (update.old - update.new) / (update.old - update.target)
        change = f"{rate:.3g} × {_operand(update.old - update.target)}"
        yield f"update      {estimate} ← {old} − {change} = {_number(update.new)}"


def _number(value: float) -> str:
    return f"{round(value, 4):z,.8g}".replace("-", "−")


def _operand(value: float) -> str:
    return f"({text})" if (text := _number(value)).startswith("−") else text
