"""What the caller says about a folder, and the words of --assume, which settle the doubts that a folder leaves."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task

ASSUMPTIONS = {
    "first-is-background": "if that line is your word for the background",
    "first-is-0": "if it is a class with the value 0",
    "first-is-1": "if it is a class with the value 1",
    "folder-classes": "if each folder is a class",
    "one-class": "if all show one class",
    "one-product": "to learn them as one",
    "keypoints": "to learn the boxes alone",
    "outlines": "if they are outlines",
    "as-drawn": "if the labels are right",
    "unlabelled-empty": "if they show none of the classes",
    "rest-unwanted": "to learn without them",
    "clipping-harmless": "if what lies outside does not matter",
}


class Request(NamedTuple):
    purpose: Literal["classes", "scoring", "good", "background"] = "classes"
    format: str | None = None  # then its reader alone is asked, and needs no evidence
    assume: frozenset[str] = frozenset()
    model_task: Task | None = None


def parse_assumptions(typed: str | Sequence[str]) -> frozenset[str]:
    words = frozenset(re.findall(r"[^,\s]+", (typed if isinstance(typed, str) else ",".join(typed)).lower()))
    if unknown := sorted(words - ASSUMPTIONS.keys()):
        raise CilError(f"--assume {unknown[0]} settles nothing. Give some of: {', '.join(ASSUMPTIONS)}.")
    return words
