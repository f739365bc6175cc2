"""The stores that undo and redo can reach. The list belongs to one folder, so a store is the same on every device."""

import hashlib
from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cil.runtime.model.manifest import Manifest, StepRecord, canonical_json

EMPTY = ""  # the model before its first step, which has no store
UNDO_STEPS = 10  # that learn
UNDO_STEPS_WITH_OWN_BACKBONE = 1  # each such step keeps a whole network
SINGLE_CHANGES = 30  # further back, renames and adjustments are undone together with the step before them
MAX_HISTORY_BYTES = 2**16

State = Annotated[str, Meta(pattern=r"\A([0-9a-f]{64})?\Z")]  # a store's hash, or EMPTY


class Timeline(Struct, frozen=True):
    states: tuple[State, ...]  # oldest first
    at: State

    def __post_init__(self) -> None:
        if self.states.count(self.at) != 1:
            raise ValueError("the current step is not listed once")

    @property
    def undo(self) -> tuple[str, ...]:
        """Newest first."""
        return self.states[: self.states.index(self.at)][::-1]

    @property
    def redo(self) -> tuple[str, ...]:
        return self.states[self.states.index(self.at) + 1 :]


class _File(Struct):
    checksum: str
    timelines: tuple[Timeline, ...]


def encode_timelines(timelines: Sequence[Timeline]) -> bytes:
    checksum = hashlib.sha256(canonical_json(timelines)).hexdigest()
    return canonical_json(_File(checksum, tuple(timelines)))


def decode_timelines(data: bytes) -> tuple[Timeline, ...] | None:
    """None unless these are exactly the bytes that cil would write."""
    try:
        timelines = msgspec.json.decode(data, type=_File).timelines
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None
    return timelines if encode_timelines(timelines) == data else None


def undo_depth(manifest: Manifest) -> int:
    return UNDO_STEPS_WITH_OWN_BACKBONE if "weights" in manifest.objects else UNDO_STEPS


def steps_beyond(manifest: Manifest | None, other: Manifest | None) -> tuple[StepRecord, ...]:
    """The end of a log, from the first step that the other lacks. None is the empty model."""
    ours, theirs = (item.steps if item else () for item in (manifest, other))
    return ours[sum(a.link == b.link for a, b in zip(ours, theirs, strict=False)) :]


def worth_keeping(new: tuple[str, Manifest | None], earlier: Sequence[tuple[str, Manifest | None]]) -> Timeline:
    """The timeline once `new` is committed. Each state comes with its manifest, and the `earlier` ones newest first."""
    at, later = new
    kept, learned = [at], 0
    for state, manifest in earlier:
        if state == at:
            continue
        changes = (*steps_beyond(later, manifest), *steps_beyond(manifest, later))
        learns = any(step.kind not in ("rename", "adjust") for step in changes)
        learned += learns
        if learned > min(map(undo_depth, filter(None, (later, manifest)))):
            break
        if learns or len(kept) <= SINGLE_CHANGES:
            kept.append(state)
        later = manifest
    return Timeline(tuple(reversed(kept)), at)
