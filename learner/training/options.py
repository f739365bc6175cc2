"""Presets, and the `--set NAME=VALUE` options that change them for one step."""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, inspect
from msgspec.structs import fields, replace

from cil.runtime.errors import CilError, raise_together

Weight = Annotated[float, Meta(ge=0, le=1e6)]
Share = Annotated[float, Meta(ge=0, le=1)]
BatchSize = Annotated[int, Meta(ge=2, le=65536)]
Workers = Annotated[int, Meta(ge=-1, le=256)]
Precision = Literal["auto", "fp32", "fp16", "bf16"]
Options = TypeVar("Options", bound=Struct)
_SWITCH = {"on": "true", "off": "false"}


def choose(flag: str, name: str, choices: Mapping[str, object], method: str) -> str:
    if name not in choices:
        raise CilError(f"{method} has no {flag.removeprefix('--')} {name!r}. Give {flag} one of: {', '.join(choices)}.")
    return name


def apply_options(preset: Options, given: Mapping[str, str], method: str) -> Options:
    types = {field.name: field.type for field in fields(preset)}
    changes, problems = {}, []
    for spelled, text in given.items():
        name, value = spelled.lower().replace("-", "_"), text.lower()
        if name not in types:
            problems.append(f"{method} has no option {spelled!r}. Give --set one of: {', '.join(types)}.")
            continue
        try:
            value = _SWITCH.get(value, value) if types[name] is bool else value
            changes[name] = msgspec.convert(value, types[name], strict=False)
        except msgspec.ValidationError:
            problems.append(f"--set {spelled}={text} is not valid. Give {_describe(inspect.type_info(types[name]))}.")
    raise_together("--set", problems)
    return replace(preset, **changes)


def _describe(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType):
        return f"one of: {', '.join(map(str, kind.values))}"
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        return f"a {'whole ' if isinstance(kind, inspect.IntType) else ''}number from {kind.ge:,.0f} to {kind.le:,.0f}"
    return "on or off"
