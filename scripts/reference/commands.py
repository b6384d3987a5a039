"""Describes the commands, from their help."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator

import click

from fanpost.main import main
from scripts.reference.markdown import blocks, escaped, paragraph, table

_COMMON = {"--data-dir", "--json", "--yes"}
"""The page explains these once, so they stand only in a command's usage line."""
_OPTION = re.compile(r"(?<![\w`-])(--[a-z][a-z0-9-]*(?: [\w.]+=\w+)?)")

Row = tuple[str, str]


def commands() -> str:
    return blocks(_sections(main, click.Context(main, info_name="fanpost")))


def _sections(group: click.Group, parent: click.Context) -> Iterator[str]:
    earlier: dict[str, list[Row]] = {}
    for name, command in group.commands.items():
        context = click.Context(command, parent, name)
        yield f"{'###' if group is main else '####'} `{context.command_path}`"
        if isinstance(command, click.Group):
            yield from _help(command)
            yield from _sections(command, context)
            continue
        options = [each for each in command.get_params(context) if isinstance(each, click.Option)]
        yield f"```text\n{_usage(command, context, options)}\n```"
        yield from _help(command)
        rows = earlier[name] = [_row(each, context) for each in options if _is_own(each)]
        if name == "update":
            creating = "create" if "create" in earlier else "add"
            yield f"It takes the options of `{creating}`, and these:"
            rows = [row for row in rows if row not in earlier[creating]]
        if rows:
            yield table(("Option", "Meaning"), rows)


def _is_own(option: click.Option) -> bool:
    return not (option.hidden or {"--help", *_COMMON}.intersection(option.opts))


def _usage(command: click.Command, context: click.Context, options: list[click.Option]) -> str:
    arguments = command.collect_usage_pieces(context)[1:]
    own = ["[OPTIONS]"] * any(map(_is_own, options))
    common = [
        f"[{name} DIR]" if name == "--data-dir" else f"[{name}]"
        for each in options
        for name in each.opts
        if name in _COMMON
    ]
    return " ".join([context.command_path, *arguments, *own, *sorted(common)])


def _help(command: click.Command) -> Iterator[str]:
    for text in inspect.cleandoc(command.help or "").split("\n\n"):
        # In click, \b marks a paragraph that keeps its lines.
        yield f"```text\n{text[1:].strip()}\n```" if text.startswith("\b") else paragraph(_prose(text))


def _row(option: click.Option, context: click.Context) -> Row:
    flags, text = option.get_help_record(context) or ("", "")
    text = re.sub(r"(\d+)<=x<=(\d+)", r"\1 to \2", text)
    text = re.sub(r"x>=(\d+)", r"at least \1", text)
    return f"`{flags.removesuffix(' RANGE')}`", _prose(text)


def _prose(text: str) -> str:
    outside_code = [each if index % 2 else _OPTION.sub(r"`\1`", each) for index, each in enumerate(text.split("`"))]
    return escaped("`".join(outside_code))
