"""Standard output and standard error that stay truthful when they lead to a full disk."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

from cil.runtime.errors import CilError, remedy_for


class _WholeWrites(io.FileIO):
    """Takes back a write that only partly fits, so that a file never ends in half a JSON document."""

    def write(self, data: Any) -> int:
        unwritten, total = memoryview(data), len(data)
        try:
            while unwritten:
                unwritten = unwritten[os.write(self.fileno(), unwritten) :]
        except OSError as error:
            with suppress(OSError):  # a pipe or a device cannot take anything back
                if written := total - len(unwritten):
                    self.truncate(self.seek(-written, os.SEEK_CUR))
            self.failed(error)
        return total

    def failed(self, error: OSError) -> None:
        """Progress and notes that cannot be shown are no reason to stop a step or a server."""


class _Results(_WholeWrites):
    def failed(self, error: OSError) -> None:
        if error.errno == errno.EPIPE:  # the reader has seen enough, as `head` does, and the command ends quietly
            raise error
        raise CilError(
            f"Cannot write to standard output: {error.strerror}. "
            f"The report is lost, and what the command had done by then stands. {remedy_for(error)}"
        ) from error


def _guarded(stream: TextIO, kind: type[_WholeWrites]) -> TextIO:
    try:
        descriptor = stream.fileno()
    except io.UnsupportedOperation:  # a caller collects the text in memory
        return stream
    # Unbuffered, so that nothing is left to fail as Python exits. A name may not fit the locale's encoding.
    raw = kind(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw, stream.encoding, "backslashreplace", write_through=True)


@contextmanager
def guarded_streams() -> Iterator[None]:
    with redirect_stdout(_guarded(sys.stdout, _Results)), redirect_stderr(_guarded(sys.stderr, _WholeWrites)):
        yield
