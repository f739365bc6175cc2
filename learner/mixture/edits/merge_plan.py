"""What a merge takes from another model, worked out from the two logs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from cil.learner.flags import show_setting
from cil.runtime.errors import raise_together
from cil.runtime.model.folder import Snapshot, sha256
from cil.runtime.model.manifest import ClassRecord, Manifest, StepRecord
from cil.runtime.vision.contrast import show_value_range

# The choices of a recipe that shape neither the features nor the store.
_MAY_DIFFER = {"by_angle", "hidden", "pooled_share", "pooling_temperature"}


@dataclass(frozen=True)
class MergePlan:
    """Values are the receiver's. Value 0 stands for background."""

    manifest: Manifest  # with the other model's classes counted in
    record: StepRecord
    value_of: dict[int, int]  # the other model's mask value: the receiver's
    news: dict[int, float]  # the share of the other model's images of a class that the receiver has not learned
    own: frozenset[int]  # the classes of which the receiver has learned images that the other model has not
    changed_here: frozenset[int]  # the classes that steps of the receiver alone taught or corrected
    changed_there: frozenset[int]
    notes: tuple[str, ...]


def check_mergeable(ours: Snapshot, theirs: Snapshot) -> None:
    here, there = ours.folder.path, theirs.folder.path
    a, b = ours.manifest.settings, theirs.manifest.settings
    facts = {"task": (a.task, b.task), "--backbone": (a.backbone, b.backbone)}
    if a.task == b.task:
        facts["--size"] = show_setting(a.size), show_setting(b.size)
        facts["--tile"] = show_setting(a.tile), show_setting(b.tile)
    if isinstance(a.value_range, tuple) or isinstance(b.value_range, tuple):
        facts["--value-range"] = show_value_range(a.value_range), show_value_range(b.value_range)
    problems = [
        f"{here} has {what} {one}, and {there} has {other}. Start both devices from copies of one model."
        for what, (one, other) in facts.items()
        if one != other
    ]
    if not problems and any(a.recipe.get(k) != b.recipe.get(k) for k in {*a.recipe, *b.recipe} - _MAY_DIFFER):
        problems.append(
            f"{here} and {there} have different feature recipes. Start both from copies of one model, "
            "or start the newer one with --set features=plain."
        )
    if (fewest := int(theirs.tensors["rows/images"].min(initial=a.min_images))) < a.min_images:
        problems.append(
            f"{there} has a prototype of {fewest} images, and {here} allows none below {a.min_images}. "
            f"Learn the other model with --min-images {a.min_images}."
        )
    learned_here, learned_there = ([step.digest for step in m.manifest.steps if step.digest] for m in (ours, theirs))
    if learned_here[0] != learned_there[0] and set(learned_here) & set(learned_there):
        problems.append(
            f"{here} and {there} learned a same folder, but began with different ones. "
            "Merging needs a common first step, or no shared step. Start both from copies of one model."
        )
    raise_together("The merge", problems)


def plan_merge(ours: Manifest, theirs: Manifest, seed: int) -> MergePlan | None:
    """None if the receiver has every step already."""
    if not (brought := _steps_beyond(theirs, ours)):
        return None
    matches, whole = _matches(ours, theirs), _images_by_value(theirs.steps)
    fresh = _fresh_images(ours, brought, matches)
    unmatched = [record for record in theirs.classes if record.value not in matches]
    added = [record for record in unmatched if fresh[record.value]]
    ids = {record.id for record in ours.classes}
    manifest = ours.with_classes((r.name, sha256(r.id.encode())[:16] if r.id in ids else r.id) for r in added)
    value_of = {0: 0, **matches, **{record.value: manifest.require(record.name).value for record in added}}
    gained = {value: fresh[source] for source, value in value_of.items() if value and fresh[source]}
    classes = tuple(replace(item, images=item.images + gained.get(item.value, 0)) for item in manifest.classes)
    record = StepRecord(
        kind="merge",
        merged=tuple(sorted(_digests(brought) - _digests(ours.steps))),
        values=tuple(gained),
        class_images=tuple(gained.values()),
        images=fresh[0],
        image_bytes=sum(step.image_bytes for step in brought),
        seed=seed,
        good=sum(step.good for step in brought),
    )
    own = _classes_with_own_images(ours, theirs, matches, known_here=whole - fresh)
    return MergePlan(
        manifest=replace(manifest, classes=classes),
        record=record,
        value_of=value_of,
        news={value: fresh[source] / whole[source] for source, value in value_of.items() if fresh[source]},
        own=own,
        changed_here=own | _changed_by(_steps_beyond(ours, theirs), ours),
        changed_there=frozenset(value_of[source] for source in _changed_by(brought, theirs) if source in value_of),
        notes=tuple(_why_left_out(r, ours) for r in unmatched if r not in added),
    )


def _fresh_images(ours: Manifest, brought: Sequence[StepRecord], matches: dict[int, int]) -> Counter[int]:
    """By the other model's mask value: how many of its images the receiver has not learned."""
    # A merge of theirs may have brought steps along that the receiver has too.
    brought_digests = _digests(brought)
    with_images = [step for step in ours.steps if _digests([step])]
    learned_by_both = [step for step in with_images if _digests([step]) <= brought_digests]
    repeated = _images_by_value(learned_by_both)
    repeated_by_source = Counter({source: repeated[value] for source, value in {0: 0, **matches}.items()})
    return _images_by_value(brought) - repeated_by_source


def _classes_with_own_images(
    ours: Manifest, theirs: Manifest, matches: dict[int, int], known_here: Counter[int]
) -> frozenset[int]:
    """`known_here` counts, by the other model's mask value, those of its images that the receiver has learned too."""
    images_only_here = _images_by_value(_steps_beyond(ours, theirs))
    images_in_both = {(other.id, matches.get(other.value)): known_here[other.value] for other in theirs.classes}

    def has_own_images(record: ClassRecord) -> bool:
        all_are_in_both = images_in_both.get((record.id, record.value)) == record.images
        return images_only_here[record.value] > 0 or not all_are_in_both

    return frozenset(record.value for record in ours.classes if has_own_images(record))


def _changed_by(steps: Sequence[StepRecord], model: Manifest) -> frozenset[int]:
    """A step of confirmed background, or a merge that may have brought one, corrects every class."""
    alive, steps = frozenset(record.value for record in model.classes), [step for step in steps if not step.view]
    if any(step.kind == "merge" or not step.values for step in steps):
        return alive
    return alive & {value for step in steps for value in step.values}


def _why_left_out(record: ClassRecord, ours: Manifest) -> str:
    if twin := next((own for own in ours.classes if own.id == record.id), None):
        return f"{record.name!r} is {twin.name!r} here, a name that the other model gives to another class."
    return f"{record.name!r} was forgotten here, and stays so."


def _matches(ours: Manifest, theirs: Manifest) -> dict[int, int]:
    """By name, and then by id, which finds a class that one side has renamed."""
    matches = {record.value: found.value for record in theirs.classes if (found := ours.find(record.name))}
    free: dict[str, ClassRecord] = {r.id: r for r in ours.classes if r.value not in matches.values()}
    return {r.value: free[r.id].value for r in theirs.classes if r.id in free} | matches


def _digests(steps: Sequence[StepRecord]) -> set[str]:
    return {digest for step in steps for digest in (step.digest, *step.merged) if digest}


def _steps_beyond(model: Manifest, other: Manifest) -> list[StepRecord]:
    known = _digests(other.steps)
    return [step for step in model.steps if not _digests([step]) <= known]


def _images_by_value(steps: Sequence[StepRecord]) -> Counter[int]:
    """Every image counts for background."""
    images = Counter[int]()
    for step in steps:
        images.update({0: step.images, **dict(zip(step.values, step.class_images, strict=False))})
    return images
