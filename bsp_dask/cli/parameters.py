"""Flags from a signature and its numpydoc, so that adding an algorithm touches no code here."""

import enum
import inspect
import os
import re
import types
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin
from uuid import UUID

import click

from bsp_dask.cli.declarations import REQUIRED, Declaration
from bsp_dask.cli.flags import Flag
from bsp_dask.errors import Error

SECTION = "Parameters"
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0+)?")


@dataclass(frozen=True)
class TypedId:
    """An id as typed on the command line. Only the graph can tell whether `7` is a number."""

    text: str

    def parse(self, id_type: type) -> Any:
        """The id. Text that is no number or UUID stays text, which the graph will not find."""
        if id_type is bytes:
            try:
                return bytes.fromhex(self.text.removeprefix("0x"))
            except ValueError:
                raise Error(
                    f"The graph's ids are binary, and {self.text!r} is not hexadecimal. Write two "
                    "digits for each byte, as in 00ff."
                ) from None
        if id_type in (int, Decimal) and (whole := _WHOLE.fullmatch(self.text)):
            return id_type(whole[1])
        with suppress(ValueError):
            if id_type is UUID:
                return UUID(self.text)
        return self.text


ID = click.types.convert_type(TypedId)
ID.name = "id"


class _Pair(click.ParamType):
    """The last `=` divides the two, so an id may contain `=`."""

    def __init__(self, key: click.ParamType, value: click.ParamType) -> None:
        self.key, self.value = key, value
        self.name = f"{key.name}={value.name}"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[Any, Any]:
        key, equals, rest = value.rpartition("=")
        if not equals:
            self.fail(f"Write it as {self.name.upper()}, such as {f'{value}=1'!r}.", param, ctx)
        return self.key.convert(key, param, ctx), self.value.convert(rest, param, ctx)


class Parameter(Flag):
    """The flag of the parameter `keyword`. `collect` makes one value of a repeated flag's."""

    keyword: str
    collect: Callable[[Any], Any] | None
    is_table: bool  # then its value is a path that the job reads

    def argument(self, value: Any, id_type: type) -> Any:
        value = _with_ids(value, id_type)
        if self.collect is dict and len(dict(value)) < len(value):
            raise Error(f"{self.opts[0]} names the same key twice. Give each one once.")
        return self.collect(value) if self.collect else value


def parameters_of(
    function: Declaration, skip: int, taken: Collection[str], flag_names: Mapping[str, str]
) -> list[Parameter]:
    """A flag for each parameter after the first `skip` whose value can be typed.

    One whose name is `taken` by a flag of the command becomes `--program-NAME`.
    """
    hints, helps = function.hints, _help_texts(function)
    found = []
    for name, default in [*function.defaults.items()][skip:]:
        required = default is REQUIRED
        hint = hints.get(name, Any)
        kind, collect = _parser(type(default) if hint is Any else hint)
        if kind is None:
            if required:
                raise Error(
                    f"The parameter {name} of {function.name} cannot be given as a flag. "
                    "Give it a default, or a type such as int, float, str, bool or bsp.Id."
                )
            continue
        word = flag_names.get(name) or name.strip("_").replace("_", "-")
        word = f"program-{word}" if f"--{word}" in taken else word
        names = f"--{word}/--no-{word}" if kind is click.BOOL and not collect else f"--{word}"
        help = helps.get(name, "") + (" Repeatable." if collect else "")
        if isinstance(default, int | float | str):
            help += f"  [default: {default}]"
        flag = Parameter(
            f"{names} parameter_{name}",
            help.strip(),
            SECTION,
            type=kind,
            multiple=collect is not None,
            metavar="PATH" if is_table(hint) else None,
            **({"required": True} if required else {"default": None}),
        )
        flag.keyword, flag.collect, flag.is_table = name, collect, is_table(hint)
        found.append(flag)
    return found


def is_table(hint: Any) -> bool:
    """Whether a parameter takes a table of labels, which the command line gives by its path."""
    options = get_args(hint)
    return os.PathLike[str] in options and any(map(is_frame, options))


def is_frame(hint: Any) -> bool:
    """It goes by the name, since the class itself is not imported yet."""
    return getattr(hint, "__name__", "").endswith("DataFrame")


def summary_of(function: Declaration) -> str:
    """The docstring up to its first section."""
    return _plain(sections_of(function)[""])


def _parser(hint: Any) -> tuple[click.ParamType | None, Callable[[Any], Any] | None]:
    """How to parse one use of a flag, and how to collect several if it can be repeated."""
    options = get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)
    for option in options:
        origin, inner = get_origin(option), [_parser(each)[0] for each in get_args(option)]
        if origin is Literal:
            return click.Choice(get_args(option)), None
        if not (isinstance(origin, type) and inner and inner[0]):
            continue
        if issubclass(origin, Mapping):
            return inner[-1] and _Pair(inner[0], inner[-1]), dict
        if issubclass(list, origin) or origin in (tuple, set, frozenset):
            return inner[0], list if inspect.isabstract(origin) else origin
    if int in options and str in options:
        return ID, None
    for scalar in (str, float, int, bool):
        if scalar in options:
            return click.types.convert_type(scalar), None
    for time in (datetime, date):
        if time in options:
            return click.types.FuncParamType(time.fromisoformat), None
    if Path in options:
        return click.Path(path_type=Path), None
    if isinstance(options[0], enum.EnumType):
        return click.Choice(options[0], case_sensitive=False), None
    return None, None


def _with_ids(value: Any, id_type: type) -> Any:
    if isinstance(value, tuple):
        return tuple(_with_ids(each, id_type) for each in value)
    return value.parse(id_type) if isinstance(value, TypedId) else value


def sections_of(function: Declaration) -> dict[str, str]:
    """The sections of a numpydoc docstring by title. The opening text has the title ""."""
    pieces = ["", *re.split(r"^(\w[\w ]*)\n-{3,}\n", function.docstring, flags=re.MULTILINE)]
    return dict(zip(pieces[::2], pieces[1::2]))


def _help_texts(function: Declaration) -> dict[str, str]:
    """What the docstring says of each parameter."""
    sections = sections_of(function)
    listed = sections.get("Parameters", "") + sections.get("Attributes", "")
    entries = re.findall(r"^(\w[\w, ]*).*\n((?: +.*\n?)+)", listed, flags=re.MULTILINE)
    return {
        name.strip(): _plain(" ".join(text.split()))
        for names, text in entries
        for name in names.split(",")
    }


def _plain(text: str) -> str:
    return text.replace("`", "").strip()
