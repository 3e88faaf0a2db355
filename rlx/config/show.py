"""The settings as YAML, with the origin of each in a comment."""

import sys
from collections.abc import Iterator
from typing import Any

import yaml
from omegaconf import OmegaConf

from rlx.config.origins import Key, Origins
from rlx.config.schema import Config, flatten
from rlx.core.errors import UsageError, did_you_mean

_WIDEST_ALIGNED = 44  # A longer line does not push the other comments aside.
_LONGEST_INLINE = 80


def shown_settings(config: Config) -> dict[str, Any]:
    return config.model_dump(exclude={"overrides", "unit", "automatic"})


def plain_yaml(content: dict[str, Any], package: str | None) -> str:
    """As Hydra's --cfg prints a config, or the part of it that --package names."""
    part: Any = content
    for name in package.split(".") if package and package != "_global_" else ():
        if not (isinstance(part, dict) and name in part):
            raise UsageError(f"Unknown key {package}. {did_you_mean(package or '', [*content, *flatten(content)])}")
        part = part[name]
    if not isinstance(part, dict):
        return _inline(part)
    header = f"# @package {package}\n" if package else ""
    return header + OmegaConf.to_yaml(part).removesuffix("\n")


def annotated_yaml(config: Config, origins: Origins) -> str:
    rows = list(_rows(shown_settings(config), (), origins))
    width = max(len(text) for text, _ in rows if len(text) <= _WIDEST_ALIGNED)
    return "\n".join(f"{text:{width}}  # {_printable(origin)}" if origin else text for text, origin in rows)


def _rows(section: dict[Any, Any], parent: Key, origins: Origins) -> Iterator[tuple[str, str]]:
    indent = "  " * len(parent)
    for name, value in section.items():
        key, heading = (*parent, str(name)), _heading(name, indent)
        if isinstance(value, dict) and value:
            yield heading, ""
            yield from _rows(value, key, origins)
        elif isinstance(value, list) and len(_inline(value)) > _LONGEST_INLINE:
            yield heading, ""
            for index, item in enumerate(value):
                yield f"{indent}  - {_inline(item)}", origins.of((*key, str(index)), item)
        else:
            yield f"{heading} {_inline(value)}", origins.of(key, value)


def _heading(name: Any, indent: str) -> str:
    text = _inline(name)
    # YAML reads a key of over 1,024 characters only after a question mark.
    return f"{indent}{text}:" if len(text) < 1_000 else f"{indent}? {text}\n{indent}:"


class _OneLine(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # Only double quotes can escape a line break.
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _inline(value: Any) -> str:
    is_container = isinstance(value, dict | list)
    text = yaml.dump(
        [value],
        Dumper=_OneLine,
        default_flow_style=is_container,
        width=sys.maxsize,
        sort_keys=False,
        allow_unicode=True,
    )
    # The list around it keeps PyYAML from marking the end of the document.
    return text[1:-2] if is_container else text[2:-1]


def _printable(text: str) -> str:
    """A line break in a file's name would end the comment."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
