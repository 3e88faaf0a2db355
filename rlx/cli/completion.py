"""Print the script that lets a shell complete commands, options, config groups and keys.

examples:
  eval "$(rlx completion bash)"      in ~/.bashrc
  eval "$(rlx completion zsh)"       in ~/.zshrc, after compinit
  rlx completion fish | source       in ~/.config/fish/config.fish
"""

import shlex
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from rlx.cli.main import COMMANDS, parser_of
from rlx.core.errors import UsageError

# Each asks rlx for whole words, and offers files where there are none.
SCRIPTS = {
    "bash": r"""_rlx() {
    local line=${COMP_LINE:0:COMP_POINT} IFS=$'\n'
    local word=${line##* }
    COMPREPLY=($("$1" completion bash --line="$line" 2>/dev/null))
    [[ ${COMPREPLY[0]} == *[=.] ]] && compopt -o nospace 2>/dev/null
    # Bash replaces only what follows the last equals sign.
    [[ $word == *=* && $COMP_WORDBREAKS == *=* ]] && COMPREPLY=("${COMPREPLY[@]#"${word%=*}="}")
    return 0
}
complete -o default -F _rlx rlx""",
    "zsh": r"""_rlx() {
    local -a found=(${(f)"$($words[1] completion zsh --line="${words[1,CURRENT]}" 2>/dev/null)"})
    (( $#found )) || { compset -P '*='; _files; return }
    compadd -Q -S '' -- ${(M)found:#*[=.]}
    compadd -Q -- ${found:#*[=.]}
}
compdef _rlx rlx""",
    "fish": "complete -c rlx -a '(rlx completion fish --line=(commandline -cp) 2>/dev/null)'",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=SCRIPTS)
    parser.add_argument("--line", help=SUPPRESS)


def run(arguments: Namespace) -> int:
    for line in [SCRIPTS[arguments.shell]] if arguments.line is None else completions(arguments.line):
        print(line)
    return 0


def completions(line: str) -> list[str]:
    """The words that the last one of this command line may become."""
    before, _, word = line.rpartition(" ")
    # A line that is half typed may be wrong in any way.
    with suppress(UsageError, ValueError, OSError, SystemExit):
        return sorted({found for found in _candidates(shlex.split(before)[1:], word) if found.startswith(word)})
    return []


def _candidates(words: list[str], word: str) -> Iterable[str]:
    if not words:
        return [*COMMANDS, "--help", "--version"] if word.startswith("-") else COMMANDS
    command, *rest = words
    if command not in COMMANDS:
        return []
    parser = parser_of(command)
    options = parser._option_string_actions
    if word.startswith("-"):
        return [name for name, action in options.items() if action.help != SUPPRESS]
    if rest and rest[-1] in options and options[rest[-1]].nargs != 0:
        return options[rest[-1]].choices or []
    if command == "train":
        typed = [line for line in rest if line not in ("-h", "--help")]
        return _overrides(parser.parse_known_intermixed_args(typed)[0], word)
    if command == "list":
        from rlx.config.catalog import GROUPS

        return GROUPS
    if rest and (keys := _keys_of(command)):
        return [f"{key}=" for key in keys]
    return [str(choice) for action in parser._get_positional_actions() for choice in action.choices or ()]


def _keys_of(command: str) -> Iterable[str]:
    """Of the commands that take a run."""
    from rlx.config import schema

    if command == "resume":
        return schema.CHANGEABLE
    models: dict[str, list[type[schema.Section]]] = {
        "eval": [schema.AssessmentOptions, schema.MatchOptions],
        "export": [schema.ExportOptions],
        "record": [schema.PlayOptions],
        "play": [schema.TerminalOptions],
        "gtp": [schema.SearchOptions],
    }
    return [key for model in models.get(command, []) for key in model.model_fields]


def _overrides(arguments: Namespace, word: str) -> Iterable[str]:
    from omegaconf import OmegaConf

    from rlx.cli.config_file import catalog_for
    from rlx.config.catalog import GROUPS
    from rlx.config.compose import hydra_config, split_run_dir
    from rlx.config.schema import flatten
    from rlx.config.sources import HYDRA_GROUPS, hydra_options

    catalog = catalog_for(arguments.config_dir, arguments.config_path, arguments.config_name)
    bare = word.lstrip("+~")
    key, equals, value = bare.partition("=")
    if equals:
        listed = word.removesuffix(value.rpartition(",")[2])
        names = catalog.options(key) if key in GROUPS else hydra_options(key, catalog) if key in HYDRA_GROUPS else []
        return [listed + name for name in names]

    # A sweep over a group has the keys of its first option.
    lines = split_run_dir(arguments.overrides)[1]
    lines = [line.partition(",")[0] if line.partition("=")[0] in GROUPS else line for line in lines]
    content: Any = OmegaConf.to_container(hydra_config(lines, catalog))
    content["hydra"] = {part: content["hydra"][part] for part in ("launcher", "sweeper")}
    del content["suggested"]
    keys = [f"{key}=" for key in (*GROUPS, *HYDRA_GROUPS, *flatten(content)) if not key.endswith("_target_")]
    # One level at a time, or the first Tab would list a hundred.
    levels = (key[len(bare) :].partition(".") for key in keys if key.startswith(bare))
    return [word + name + dot for name, dot, _ in levels]
