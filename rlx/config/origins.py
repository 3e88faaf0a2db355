"""Which file, or the command line, chose each setting."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from omegaconf import MISSING, AnyNode, DictConfig, OmegaConf, grammar_parser
from omegaconf._utils import _get_value, split_key
from omegaconf.grammar.gen.OmegaConfGrammarParser import OmegaConfGrammarParser as Grammar

from rlx.config.catalog import Catalog
from rlx.config.compose import (
    add_suggestions,
    choices_in,
    for_hydra,
    parse,
    run_layer,
    split_run_dir,
    suggested_budgets,
)
from rlx.config.inherited import suggested_by_init
from rlx.config.resolvers import deciding_arguments
from rlx.config.sources import ConfigFile, files_of

Key = tuple[str, ...]  # The way to a value through mappings and lists.

_COMMAND_LINE = "command line"
_ABSENT = object()


@dataclass(frozen=True)
class _Place:
    """Where an interpolation is written."""

    source: str
    key: Key
    trail: tuple[Key, ...]  # The keys that led to it, from the one that was asked about.


class Origins:
    """Follows a value back through the merged files and the interpolations in them."""

    def __init__(self, composed: DictConfig, overrides: Sequence[str], catalog: Catalog) -> None:
        """`composed` is what `hydra_config` makes of the overrides, not yet resolved."""
        run_dir, overrides = split_run_dir(overrides)
        lines = for_hydra(overrides, catalog)
        if catalog.primary and catalog.primary.is_of_a_run:
            layer = run_layer(choices_in(lines), catalog)
            files = files_of(layer.choices, catalog)
            files.append(ConfigFile(catalog.primary.name, layer.content, layer.names))
        else:
            files = files_of(choices_in(lines), catalog)
        self._composed = composed = composed.copy()
        self._layers = [(file.name, file.content) for file in files] + _choices(files, composed)
        add_suggestions(composed, inherited := suggested_by_init(composed))
        self._layers.append(("the run in init", {"suggested": inherited}))
        self._layers += [(_COMMAND_LINE, content) for content in _typed(lines, run_dir, composed)]
        # The links that `resolve` makes between the budget and the suggested one.
        self._links: dict[Key, Key] = {(budget,): ("suggested", budget) for budget in suggested_budgets(composed)}
        if composed.get("steps") is not None:
            self._links["suggested", "steps"] = ("steps",)
            composed.steps = composed.suggested.steps = composed.steps

    def of(self, key: Key, value: Any) -> str:
        """As in `tuned/dqn/cartpole.yaml`, or `command line (steps)` for a value that follows another setting."""
        through: dict[str, dict[str, None]] = {}
        for leaf in _leaves(key, value):
            for source, setting in self._trace(leaf, ()):
                through.setdefault(source, {})[setting] = None
        named = (source if "" in keys else f"{source} ({', '.join(keys)})" for source, keys in through.items())
        return ", ".join(named) or "default"

    def _trace(self, key: Key, trail: tuple[Key, ...]) -> list[tuple[str, str]]:
        """Each source, and the other setting that it gave, if the value came through one."""
        if key in self._links and self._links[key] not in trail:
            return self._trace(self._links[key], (*trail, key))
        for source, content in reversed(self._layers):
            value, depth = _descend(content, key)
            if isinstance(value, str) and "${" in value:
                place = _Place(source, key[:depth], (*trail, key))
                if found := self._follow(grammar_parser.parse(value), place, key[depth:]):
                    return found
            elif depth < len(key) or value == MISSING:  # In a merge, ??? leaves the earlier value.
                continue
            return [_credit(source, (*trail, key))]
        return []

    def _follow(self, tree: Any, place: _Place, inner: Key = ()) -> list[tuple[str, str]]:
        """The sources of the interpolations in a parse tree. `inner` is the part of their value that is wanted."""
        if isinstance(tree, Grammar.InterpolationNodeContext):
            parts = list(tree.getChildren())[1:-1]
            name = "".join(
                str(self._evaluate(part, place)) if isinstance(part, Grammar.ConfigKeyContext) else part.getText()
                for part in parts
            )
            return self._trace(_absolute(name, place.key) + inner, place.trail)
        if isinstance(tree, Grammar.InterpolationResolverContext):
            return self._follow_call(tree, place, inner)
        children = getattr(tree, "children", None) or ()
        return [source for child in children for source in self._follow(child, place, inner)]

    def _follow_call(self, call: Any, place: _Place, inner: Key) -> list[tuple[str, str]]:
        name = call.resolverName().getText()
        arguments = call.sequence().element() if call.sequence() else []
        values = [self._evaluate(argument, place) for argument in arguments]
        if name == "oc.select":
            key = _absolute(values[0], place.key)
            if OmegaConf.select(self._composed, ".".join(key), default=_ABSENT) is not _ABSENT:
                return self._trace(key + inner, place.trail)
            arguments = arguments[1:]
        elif name == "oc.env":
            if values[0] in os.environ:
                return [(f"environment variable {values[0]}", "")]
            arguments = arguments[1:]
        else:
            arguments = [arguments[index] for index in deciding_arguments(name, values)]
        constant = [_credit(place.source, place.trail)]
        return [source for argument in arguments for source in self._follow(argument, place, inner) or constant]

    def _evaluate(self, tree: Any, place: _Place) -> Any:
        parent: Any = self._composed
        for part in place.key[:-1]:
            parent = parent[_children(parent)[part]]
        return _get_value(parent.resolve_parse_tree(tree, node=AnyNode(parent=parent)))


def _credit(source: str, trail: tuple[Key, ...]) -> tuple[str, str]:
    # A user can neither see nor set the keys in `suggested`.
    others = [key for key in trail[1:] if key[0] != "suggested"]
    return source, ".".join(others[-1]) if others else ""


def _choices(files: list[ConfigFile], composed: DictConfig) -> list[tuple[str, Any]]:
    """A layer of `names` for each entry of a defaults list that names the option in use."""
    chosen = composed.hydra.runtime.choices
    return [
        (file.name, {"names": {group: chosen[group]}})
        for file in files
        for group, option in file.choices.items()
        if group in chosen and (option == chosen[group] or "${" in str(option))
    ]


def _typed(lines: Sequence[str], run_dir: str | None, composed: DictConfig) -> Iterator[Any]:
    """Each override, as the file that would do the same."""
    for override in parse(lines):
        if override.is_sweep_override():  # Hydra's own keys may have several values.
            continue
        key = split_key(override.key_or_group)
        content: Any = override.value()
        if override.is_delete():
            # The items that are left in a list have moved, so the whole of it is the command line's.
            left = OmegaConf.select(composed, ".".join(key := key[:-1]))
            content = OmegaConf.to_container(left) if OmegaConf.is_list(left) else {}
        elif override.key_or_group in composed.hydra.runtime.choices:
            key = ["names", *key]
        for part in reversed(key):
            content = {part: content}
        yield content
    if run_dir:
        yield {"run_dir": True}  # Not the path, in which ${ is plain text.


def _children(value: Any) -> dict[str, Any]:
    """The keys or the indices of a container, by their text."""
    if isinstance(value, dict | DictConfig):
        return {str(key): key for key in value}
    is_list = isinstance(value, list) or OmegaConf.is_list(value)
    return {str(index): index for index in range(len(value))} if is_list else {}


def _descend(content: Any, key: Key) -> tuple[Any, int]:
    """The deepest value on the way to the key, and its depth."""
    for depth, part in enumerate(key):
        if part not in (children := _children(content)):
            return content, depth
        content = content[children[part]]
    return content, len(key)


def _leaves(key: Key, value: Any) -> list[Key]:
    return [leaf for part, child in _children(value).items() for leaf in _leaves((*key, part), value[child])] or [key]


def _absolute(name: str, place: Key) -> Key:
    """Each leading dot goes up one level from the place."""
    dots = len(name) - len(name.lstrip("."))
    return (*(place[:-dots] if dots else ()), *split_key(name[dots:]))
