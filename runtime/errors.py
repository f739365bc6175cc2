"""The errors that users see. Anything else is a bug, and keeps its traceback."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

MAX_PROBLEMS_SHOWN = 50
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: "Free some space, or write to another disk.",
    errno.EDQUOT: "Free some space, or raise this user's quota.",
    errno.EFBIG: "Raise the file size limit (ulimit -f), or write to a file system that takes larger files.",
    errno.EROFS: "Mount the disk for writing, or write to another.",
}


class CilError(Exception):
    """A mistake that the user can mend. The message names the file, the cause and the remedy."""

    exit_status = 2


class DamagedModel(CilError):
    """A store, object or pack whose bytes are not those that were committed."""


class CheckFailed(CilError):
    """A check that the user asked for did not pass."""

    exit_status = 1


def cannot_take_writes(error: BaseException) -> bool:
    """Whether the disk is at fault, and not the program."""
    return isinstance(error, OSError) and error.errno in _REMEDIES


def remedy_for(error: OSError) -> str:
    return _REMEDIES.get(error.errno, "Check the path and its permissions.")


def raise_together(where: object, problems: Sequence[str]) -> None:
    """Report every problem in one error, so that the user mends them in one round."""
    if len(problems) == 1:
        raise CilError(problems[0])
    if problems:
        lines = [f"{where} has {len(problems)} problems:", *(f"- {text}" for text in problems[:MAX_PROBLEMS_SHOWN])]
        if len(problems) > MAX_PROBLEMS_SHOWN:
            lines.append(f"... and {len(problems) - MAX_PROBLEMS_SHOWN} more.")
        raise CilError("\n".join(lines))


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a missing optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").split(".")[0] == "cil":
            raise
        raise CilError(
            f"{purpose} needs the package {error.name!r}, which is not installed. "
            f'In a checkout of cil, run: pip install ".[{extra}]"'
        ) from error
