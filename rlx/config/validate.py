"""Checks settings, and words what is wrong with them."""

from collections.abc import Iterator
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from rlx.config.catalog import GROUPS, Catalog
from rlx.config.schema import RECORDED, Config, arguments_of, as_typed, flatten
from rlx.core.component import Component, keywords_of, no_value
from rlx.core.errors import UsageError, did_you_mean
from rlx.core.imports import import_named

# What other libraries and the papers call these settings.
_SYNONYMS = {
    name: key
    for key, names in {
        "steps": "total_timesteps timesteps total_steps",
        "callbacks": "callback",
        "env.num_envs": "n_envs",
        "network.hidden": "net_arch hidden_sizes",
        "replay.capacity": "buffer_size",
        "algo.lr": "learning_rate step_size",
        "algo.gamma": "discount discount_factor",
        "algo.epsilon": "eps exploration_rate",
        "algo.epsilon.start": "exploration_initial_eps",
        "algo.epsilon.end": "exploration_final_eps",
        "algo.epsilon.steps": "exploration_fraction",
        "algo.train_every": "train_freq train_frequency",
        "algo.updates": "gradient_steps",
        "algo.target_every": "target_update_interval target_network_frequency",
        "algo.epochs": "n_epochs update_epochs",
        "algo.clip": "clip_range clip_coef",
        "algo.entropy_bonus": "ent_coef",
        "algo.critic_weight": "vf_coef",
    }.items()
    for name in names.split()
}


def check_config(settings: dict[str, Any]) -> Config:
    """Checks all but the groups' own arguments, which needs their classes and so imports torch."""
    config = _validate(Config, settings, prefix="", settings=settings)
    if not (config.steps or config.episodes or config.minutes):
        raise UsageError("The run has no budget. Set steps=…, episodes=… or minutes=….")
    if config.stop_at_return is not None and config.eval.every == 0:
        raise UsageError("stop_at_return is checked at each evaluation, and eval.every=0 turns those off. Raise it.")
    return config


def check_options[Model: BaseModel](model: type[Model], values: dict[str, Any], prefix: str = "") -> Model:
    """Checks the `key=value` arguments of a command other than `train`."""
    return _validate(model, values, prefix, settings={})


def check_component(config: Config, group: str, base: type, *supplied: str) -> Component:
    """`supplied` names the arguments that come from rlx and not from the config."""
    arguments = dict(getattr(config, group))
    name = str(arguments.pop("_target_", None))
    target = import_named(f"{group}._target_", name)
    if not (isinstance(target, type) and issubclass(target, base)):
        raise UsageError(f"{group}._target_={name} must be a subclass of {base.__module__}.{base.__name__}.")
    model = arguments_of(target, supplied)  # type: ignore[arg-type]
    # A file cannot remove a key of the file that it builds on, so null leaves out a parent's argument.
    for key in _refused_nulls(model, arguments):
        if key in model.model_fields and keywords_of(target)[key].is_inherited:  # type: ignore[arg-type]
            del arguments[key]
    checked = _validate(model, arguments, prefix=f"{group}.", settings=config.model_dump())
    return Component(group, config.names[group], target, checked)


def _refused_nulls(model: type[BaseModel], values: dict[str, Any]) -> set[str]:
    nulls = {key: None for key, value in values.items() if value is None}
    try:
        model.model_validate(nulls)
    except ValidationError as error:
        return nulls.keys() & {str(problem["loc"][0]) for problem in error.errors()}
    return set()


def _validate[Model: BaseModel](
    model: type[Model], values: dict[str, Any], prefix: str, settings: dict[str, Any]
) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the news.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path = _path_within(values, problems[0]["loc"])
    key, value = prefix + ".".join(path), problems[0]["input"]

    if problems[0]["type"] == "extra_forbidden":
        typed = next(iter(flatten({key: value})), key)
        known = {*settings, *flatten(settings), *_keys(model, prefix)} - set(flatten({key: value}))
        raise UsageError(f"Unknown key {typed}. {_suggest_key(typed, known)}")
    if problems[0]["type"] == "missing":
        raise no_value(prefix + ".".join(map(str, problems[0]["loc"])))
    # A union reports once for each of its members.
    wants = [_wanted(problem, key, model) for problem in problems if _path_within(values, problem["loc"]) == path]
    shown = "" if isinstance(value, dict) and problems[0]["type"] == "value_error" else f"={as_typed(value)}"
    raise UsageError(f"{key}{shown} is not allowed: {', or '.join(dict.fromkeys(wants))}.")


def _path_within(values: Any, location: tuple[str | int, ...]) -> list[str]:
    """The part of pydantic's location that is keys, without the names of a union's members."""
    path = []
    for key in location:
        if not (isinstance(values, dict) and key in values):
            break
        path.append(str(key))
        values = values[key]
    return path


def _wanted(problem: Any, key: str, model: type[BaseModel]) -> str:
    if problem["type"] == "list_type":
        return "it should be a list, such as [64,64]"
    if problem["type"] == "model_type":
        prefix = key.removesuffix(".".join(map(str, problem["loc"])))
        inner = [name for name in _keys(model, prefix) if name.startswith(f"{key}.")]
        return f"it is a group of keys, so set them one by one: {', '.join(inner)}"
    return problem["msg"].removeprefix("Value error, ").replace("Input", "it").split(", unable to")[0]


def _keys(model: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _keys(field.annotation, f"{prefix}{name}.")


def _suggest_key(typed: str, known: set[str]) -> str:
    group, _, inner = typed.partition(".")
    if group == "experiment" or (group in GROUPS and inner.partition(".")[0] in (*GROUPS, "suggested")):
        return f"A file in {group}/ whose keys start from the top needs `# @package _global_` as its first line."
    if group in GROUPS and "." not in inner and (owners := [*_options_with_key(group, inner)]):
        return f"It belongs to {' or '.join(f'{group}={name}' for name in owners)}."
    known = {key for key in known if not key.startswith(RECORDED) and not key.endswith("_target_")}
    if typed == "algo.n_steps" and "algo.epochs" in known:
        return "Did you mean algo.train_every? It counts the steps of all environments together."
    if (synonym := _SYNONYMS.get(typed.rpartition(".")[2])) in known:
        return f"Did you mean {synonym}?"
    if same_ending := sorted(key for key in known if key.endswith("." + typed.rpartition(".")[2])):
        return did_you_mean(typed, same_ending) if len(same_ending) > 1 else f"Did you mean {same_ending[0]}?"
    if "." not in typed:
        return did_you_mean(typed, {key for key in known if "." not in key})
    return did_you_mean(typed, {key for key in known if key.startswith(f"{group}.")} or known)


def _options_with_key(group: str, key: str) -> Iterator[str]:
    for name, file in Catalog().options(group).items():
        content = yaml.safe_load(file.read_bytes())
        section = content.get(group, content)
        if "_target_" in section and key in section:
            yield name
