"""Reading YAML so that every mistake names its line, and every word stays as it was typed.

YAML's own types would make a class `no` false, and a password `0123` the number 83.
"""

import codecs
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import DuplicateKeyError, RoundTripConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver

from cil.runtime.errors import CilError

MAX_FILE_BYTES = 2**20
_NOTHING = ("", "~", "null", "Null", "NULL")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _WordsAsTyped(VersionedResolver):
    """It knows no numbers, flags or dates, and only `<<`, which shares settings."""

    versioned_resolver = property(lambda _: {"<": [("tag:yaml.org,2002:merge", re.compile("^<<$"))]})


class _KeysOnce(RoundTripConstructor):
    def check_mapping_key(self, node: Any, key_node: Any, mapping: Any, key: Any, value: Any) -> bool:
        """ruamel's own message shows the values."""
        if key in mapping:
            problem = f"{key} is on line {mapping.lc.key(key)[0] + 1} already"
            raise DuplicateKeyError(problem=problem, problem_mark=key_node.start_mark)
        return True


def yaml_as_typed() -> YAML:
    yaml = YAML()
    yaml.Resolver, yaml.Constructor = _WordsAsTyped, _KeysOnce
    yaml.preserve_quotes, yaml.width = True, MAX_FILE_BYTES
    return yaml


class Mistake(CilError):
    """One that names its line already."""


@dataclass(frozen=True)
class YamlEntry:
    """A key and its value. A message never shows the value, which may be a password."""

    path: Path
    key: str
    line: int  # of the key, from 1
    value: Any

    def mistake(self, message: str) -> Mistake:
        return Mistake(f"{self.path}, line {self.line}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this line to the errors of whatever checks the value."""
        try:
            yield
        except Mistake:
            raise
        except CilError as error:
            raise self.mistake(re.sub(r"--(source|roi|tile)\b", r"\1", str(error))) from error
        except msgspec.ValidationError as error:
            raise self.mistake(f"{self.key}: {error}.") from error

    @property
    def is_empty(self) -> bool:
        return type(self.value) is str and self.value in _NOTHING  # a word in quotes has a subclass

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, CommentedSeq)

    @property
    def is_word(self) -> bool:
        return isinstance(self.value, str)

    def named(self) -> dict[str, "YamlEntry"]:
        """A mapping whose keys the user chooses."""
        if self.is_empty:
            return {}
        if not isinstance(self.value, CommentedMap):
            raise self.mistake(f"{self.key} must hold lines of the form `name: value`, with no dash before them.")
        lines = {key: place[0] + 1 for key, place in (self.value.lc.data or {}).items()}  # none for a shared setting
        entries = {}
        for key, value in self.value.items():
            entry = YamlEntry(self.path, str(key).strip(), lines.get(key, self.line), value)
            if not isinstance(key, str):
                raise entry.mistake("A name must be plain text.")
            if entry.key in entries:
                raise entry.mistake(f"{entry.key} is here twice. Keep one of them.")
            entries[entry.key] = entry
        return entries

    def settings(self, known: Sequence[str], required: Sequence[str] = ()) -> dict[str, "YamlEntry"]:
        """A mapping with fixed keys. Those without a value are left out."""
        entries = self.named()
        for key, entry in entries.items():
            if key not in known:
                choices = ", ".join(get_close_matches(key, known, n=1) or known)
                word = re.split(r"[:=\s]", key)[0][:40]
                raise entry.mistake(f"{self.key} has no setting {word!r}. Check the indentation, or write: {choices}.")
        for key in required:
            if key not in entries or entries[key].is_empty:
                raise self.mistake(f"{self.key} needs a line `{key}: ...`.")
        return {key: entry for key, entry in entries.items() if not entry.is_empty}

    def items(self) -> list["YamlEntry"]:
        """A lone value is a list of one."""
        if not self.is_list:
            return [self]
        return [YamlEntry(self.path, self.key, self.value.lc.item(i)[0] + 1, item) for i, item in enumerate(self.value)]

    def text(self) -> str:
        if not self.is_word:
            raise self.mistake(f"{self.key} must be plain text. Put it in quotes if it starts with a sign.")
        return str(self.value)

    def expanded(self) -> str:
        """With each ${NAME} taken from the environment, so that the file need hold no password."""

        def value_of(variable: re.Match[str]) -> str:
            if variable[1] not in os.environ:
                raise self.mistake(f"The environment has no variable {variable[1]}. Set it before you start cil.")
            return os.environ[variable[1]]

        return re.sub(r"\$\{(\w+)\}", value_of, self.text())

    def choice(self, choices: Sequence[str]) -> str:
        if (word := self.text().lower()) not in choices:
            raise self.mistake(f"{self.key} must be one of: {', '.join(choices)}.")
        return word

    def flag(self) -> bool:
        return _FLAGS[self.choice(list(_FLAGS))]

    def number(self, least: float, most: float, *, whole: bool = False) -> float:
        try:
            number = float(self.value)
        except (TypeError, ValueError):
            number = math.nan
        if not least <= number <= most or (whole and not number.is_integer()):
            raise self.mistake(f"{self.key} must be a {'whole ' * whole}number from {least:,} to {most:,}.")
        return number


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CilError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if len(data) > MAX_FILE_BYTES:
        raise CilError(f"{path} has more than {MAX_FILE_BYTES:,} bytes. Name a YAML file, as docs/cameras.md shows.")
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Mistake(f"{path}, line {line}: This is not UTF-8. Save the file in that encoding.") from error


def parse(text: str, path: Path) -> YamlEntry:
    """No message is chained, because ruamel's own quote the line, which may hold a password."""
    try:
        return YamlEntry(path, "The file", 1, yaml_as_typed().load(text) or "")
    except DuplicateKeyError as error:
        raise Mistake(f"{path}, line {error.problem_mark.line + 1}: {error.problem}. Keep one of them.") from None
    except MarkedYAMLError as error:
        raise _syntax_mistake(error, text, path) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Mistake(f"{path}, line {line}: There is a control character here. Remove it.") from None
    except (RecursionError, ValueError, TypeError, LookupError, AssertionError):  # such as `!!int a` or `%YAML 3.0`
        raise CilError(f"{path} has YAML that cil does not read. Write it as docs/cameras.md shows.") from None


def _syntax_mistake(error: MarkedYAMLError, text: str, path: Path) -> Mistake:
    if pasted := re.search(r"(^ *|:)\xa0", text, re.MULTILINE):  # web pages have them, and they look like spaces
        line = text.count("\n", 0, pasted.end()) + 1
        return Mistake(f"{path}, line {line}: There is a no-break space here. Type a plain space in its place.")
    # An open bracket or quote, or a missing colon, is noticed only further down.
    noticed_later = re.search("flow|quoted|simple key", error.context or "")
    mark = error.context_mark if noticed_later and error.context_mark else error.problem_mark
    problem = re.sub(r"(alias|handle) '.*", r"\1", error.problem or "")
    return Mistake(
        f"{path}, line {mark.line + 1 if mark else 1}: This is not YAML ({problem}). "
        "Indent with spaces, put a space after each colon, and close every bracket and quote."
    )
