"""What is compared: methods, and the two baselines of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from cil.learner.method import METHODS, Request
from cil.runtime.errors import CilError
from cil.tools.bench.protocol import Protocol
from cil.tools.bench.splits import Splits

STAR_M = "star-m"
# Turned off after the first step, these leave ordinary cross-entropy on the step's own images.
AGAINST_FORGETTING = {
    "mixture": ("replay",),
    "star": ("mbce", "replay", "repetition", "ocfm", "sad"),
    "praka": ("rotation", "replay", "feature_distillation"),
}


@dataclass(frozen=True)
class StepFlags:
    """All that decides a first step, so that contenders with equal flags share one."""

    method: str
    request: Request = field(default_factory=Request)
    epochs: int | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    budget: int | None = None


@dataclass(frozen=True)
class Contender:
    name: str
    first: StepFlags
    later: StepFlags | None  # None learns all classes in one step
    stores_images: bool = False
    as_published: bool = False

    def changed(self, name: str, **options: str) -> "Contender":
        """The same first step, and these options after it."""
        later = self.later or self.first
        return Contender(name, self.first, replace(later, options={**later.options, **options}))

    def fine_tuning(self) -> "Contender":
        method = self.first.method
        return self.changed(f"{method} fine-tuning", **dict.fromkeys(AGAINST_FORGETTING[method], "off"))

    def joint(self) -> "Contender":
        return Contender(f"{self.first.method} joint", self.first, None)


def parse_methods(text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
    if unknown := [name for name in names if name not in (*METHODS, STAR_M)]:
        raise CilError(f"There is no method {unknown[0]!r}. Give --method some of: {', '.join((*METHODS, STAR_M))}.")
    return names


def line_up(
    names: Sequence[str], flags: StepFlags, splits: Splits, protocol: Protocol, *, baselines: bool
) -> list[Contender]:
    """`flags` go to star or praka. They go to mixture only when it runs alone, since no backbone suits both."""
    groups: dict[str, list[Contender]] = {}
    for name in sorted(names, key="mixture".__eq__):  # last, so that a wrong flag is refused before any training
        method = "star" if name == STAR_M else name
        own = replace(flags, method=method) if method != "mixture" or len(names) == 1 else StepFlags(method)
        if method != "mixture":
            setting = {"setting": "disjoint"} if protocol.disjoint else {}
            request = replace(own.request, preset=own.request.preset or splits.preset)
            own = replace(own, request=request, options={**setting, **own.options})
        untouched = flags.epochs is None and flags.options.keys() <= {"workers", "precision"}
        groups.setdefault(method, []).append(Contender(name, own, own, name == STAR_M, untouched))
    return [
        contender
        for group in groups.values()
        for contender in (*group, *((group[0].fine_tuning(), group[0].joint()) if baselines else ()))
    ]
