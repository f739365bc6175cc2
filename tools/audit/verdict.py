"""What an audit concludes, in sentences. The terminal and the page both say these."""

import socket
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import Literal

from cil.runtime.version import __version__
from cil.runtime.wording import count, some
from cil.tools.audit.report import Audit, FileEntry, Problem, ProblemKind
from cil.tools.audit.wording import size

MOST_DETAILS_SHOWN = 5
_UNACCOUNTED: tuple[ProblemKind, ...] = ("damaged", "foreign", "leftover")
_HEADINGS: dict[ProblemKind, tuple[str, str]] = {
    "damaged": ("file is damaged or unreadable", "files are damaged or unreadable"),
    "missing": ("file is missing", "files are missing"),
    "foreign": ("item does not belong here", "items do not belong here"),
    "leftover": ("file was left by an unfinished command", "files were left by an unfinished command"),
    "limit": ("limit is not met", "limits are not met"),
}

Outcome = Literal["Passed", "Failed", "Uncertain", "Not checked"]


@dataclass(frozen=True)
class Finding:
    heading: str
    details: list[str]


def holds_images(audit: Audit) -> bool | None:
    """None if no image was found, but some bytes could be anything."""
    if _pictures(audit):
        return True
    return None if _unaccounted(audit) else False


def answer(audit: Audit) -> str:
    """The report's first sentence."""
    place = f"this {audit.subject}"
    if pictures := _pictures(audit):
        in_cache = any(entry.picture for entry in audit.cache_files or ())
        places = [place] * any(entry.picture for entry in audit.files) + ["cil's cache"] * in_cache
        verb = "is" if len(pictures) == 1 else "are"
        return f"{_picture_count(pictures)} {verb} stored in {' and '.join(places)}."
    place += "" if audit.cache_files is None else " or in cil's cache"
    if unaccounted := _unaccounted(audit):
        return f"An image may be stored in {place}: the audit cannot verify {count(unaccounted, 'item')}."
    return f"No image is stored in {place}."


def grounds(audit: Audit) -> str:
    """What stands behind the answer."""
    if _pictures(audit):
        return "cil never writes images or videos here, so something else did. The problems below say where they are."
    if _unaccounted(audit):
        return (
            "No image was recognised, but bytes that cil cannot vouch for could hold anything. "
            "Mend the problems below, and audit again."
        )
    if not audit.model_hash:
        return "It holds no finished model."
    return (
        f"The model has {count(len(audit.classes), 'class', 'classes')}, and has seen {count(audit.images, 'image')}. "
        "It keeps numbers that were computed from them, and no picture, part of a picture or file name."
    )


def verdict(audit: Audit) -> str:
    if audit.problems:
        return f"Failed: {count(len(audit.problems), 'problem')}."
    return f"Passed: all {audit.total_bytes:,} bytes are accounted for, and every checksum holds."


def findings(audit: Audit) -> list[Finding]:
    """The problems, gathered so that hundreds of one kind take a few lines."""
    pictures = _pictures(audit)
    found = [_picture_finding(pictures)] if pictures else []
    told = {str(path) for path in pictures}
    by_kind: dict[ProblemKind, list[Problem]] = defaultdict(list)
    for problem in audit.problems:
        if problem.kind != "foreign" or problem.path not in told:
            by_kind[problem.kind].append(problem)
    for kind, problems in by_kind.items():
        found.append(Finding(count(len(problems), *_HEADINGS[kind]), _first([item.message for item in problems])))
    return found


def checks(audit: Audit) -> list[tuple[str, Outcome]]:
    def outcome(*kinds: ProblemKind) -> Outcome:
        return "Failed" if any(problem.kind in kinds for problem in audit.problems) else "Passed"

    no_images: dict[bool | None, Outcome] = {False: "Passed", True: "Failed", None: "Uncertain"}
    cache = audit.cache_folder
    in_cache = cache and any(PurePath(problem.path).is_relative_to(cache) for problem in audit.problems)
    return [
        ("No file is an image or a video, whatever its name", no_images[audit.holds_images]),
        ("Every file is a part of the model, and nothing is left over", outcome("foreign", "leftover")),
        ("No part is missing, or has changed since cil wrote it", outcome("damaged", "missing")),
        (
            "The model's memory holds only the kinds of numbers that cil defines",
            "Passed" if audit.model_hash else "Not checked",
        ),
        ("Limits on size, and on the fewest images behind an average, are met if set", outcome("limit")),
        (
            "cil's cache holds nothing but copies of models (cil audit --scan checks this)",
            "Not checked" if not cache else "Failed" if in_cache else "Passed",
        ),
    ]


def record(audit: Audit) -> dict[str, str]:
    """What was audited, where and when."""
    now = datetime.now().astimezone()
    facts = {
        audit.subject.capitalize(): audit.full_path,
        "Cache": audit.cache_folder,
        "Computer": socket.gethostname(),
        "Date": f"{now:%Y-%m-%d %H:%M} (UTC{now.isoformat()[-6:]})",
        "Audited with": f"cil {__version__}",
        "Kind of model": audit.method and f"{audit.task}, {audit.method} method, {audit.backbone} backbone",
        "Fingerprint": audit.model_hash,
    }
    return {name: value for name, value in facts.items() if value}


def _pictures(audit: Audit) -> dict[PurePath, FileEntry]:
    root = PurePath(audit.path) if audit.subject == "model folder" else PurePath(audit.path).parent
    found = {root / entry.path: entry for entry in audit.files}
    found |= {PurePath(audit.cache_folder or "", entry.path): entry for entry in audit.cache_files or ()}
    return {path: entry for path, entry in found.items() if entry.picture}


def _unaccounted(audit: Audit) -> int:
    faulty = {problem.path for problem in audit.problems if problem.kind in _UNACCOUNTED}
    unverified = {str(PurePath(audit.path, entry.path)) for entry in audit.files if entry.role == "unverified"}
    return len(faulty | unverified)


def _picture_count(pictures: dict[PurePath, FileEntry]) -> str:
    kinds = Counter(str(entry.picture) for entry in pictures.values())
    return " and ".join(count(number, kind) for kind, number in sorted(kinds.items()))


def _picture_finding(pictures: dict[PurePath, FileEntry]) -> Finding:
    folders: dict[PurePath, list[str]] = defaultdict(list)
    for path in pictures:
        folders[path.parent].append(path.name)
    places = [f"{len(names):,} in {folder}: {some(names, 3)}." for folder, names in folders.items()]
    total = size(sum(entry.bytes for entry in pictures.values()))
    heading = f"{_picture_count(pictures)} ({total}) must be moved away or deleted"
    return Finding(heading, _first(places))


def _first(details: list[str]) -> list[str]:
    more = len(details) - MOST_DETAILS_SHOWN
    return details[:MOST_DETAILS_SHOWN] + [f"There are {more:,} more, which cil audit --json lists."] * (more > 0)
