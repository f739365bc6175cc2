"""What a step adds to the manifest."""

import dataclasses

from msgspec.structs import replace

from cil.learner.data.dataset import Dataset
from cil.learner.method import Step
from cil.runtime.errors import CilError
from cil.runtime.model.folder import sha256
from cil.runtime.model.manifest import Manifest, StepRecord, canonical_json, clean_comment
from cil.runtime.model.names import clean_name, name_key

# The list of tensors, the objects' names and one step's record fit in this.
HEADER_ALLOWANCE = 1500


def is_learned(manifest: Manifest, data: Dataset) -> bool:
    """A folder counts as learned until one of its classes is forgotten."""
    alive = {record.value for record in manifest.classes}
    return any(data.digest in (step.digest, *step.merged) and alive.issuperset(step.values) for step in manifest.steps)


def unlabelled(data: Dataset, purpose: str) -> Dataset:
    """Its digest names the purpose, since the same images may be learned as background, good parts and a view."""
    if len(data.names) > 1:
        raise CilError(f"With {purpose}=True, images take no marks or names. Learn those in a step of their own.")
    return dataclasses.replace(data, digest=sha256(f"{purpose} {data.digest}".encode())[:32])


def admit_classes(manifest: Manifest, data: Dataset) -> tuple[Manifest, tuple[int, ...]]:
    """The manifest with the folder's classes and images counted in, and the mask value of each label."""
    known = {name_key(record.name) for record in manifest.classes}
    new = [clean_name(name) for name in data.names[1:] if name_key(name) not in known]
    manifest = manifest.with_classes((name, sha256(f"{data.digest}{name_key(name)}".encode())[:16]) for name in new)
    value_of = {name_key(record.name): record.value for record in manifest.classes}
    values = (0, *(value_of[name_key(name)] for name in data.names[1:]))
    images = {value: data.images_with(label) for label, value in enumerate(values)}
    classes = tuple(replace(record, images=record.images + images.get(record.value, 0)) for record in manifest.classes)
    least = manifest.settings.min_images
    # Of this step alone, since the undo history gives away what each step added.
    if few := [f"{r.name!r} ({images[r.value]})" for r in classes if 0 < images.get(r.value, least) < least]:
        raise CilError(
            f"The model needs at least {least} images behind all that it stores (--min-images), and {data.where} has "
            f"fewer of: {', '.join(few)}. Add images, or leave those classes out with --classes."
        )
    return replace(manifest, classes=classes), values


def learning_record(step: Step, comment: str | None) -> StepRecord:
    data, values = step.data, step.values
    return StepRecord(
        kind="learn",
        digest=data.digest,
        values=values[1:],
        class_images=tuple(data.images_with(label) for label in range(1, len(values))),
        images=len(data.samples),
        image_bytes=data.image_bytes,
        seed=step.seed,
        good=len(data.samples) if step.good else 0,
        view=step.view,
        comment=clean_comment(comment),
    )


def tensor_budget(manifest: Manifest, step: StepRecord) -> int | None:
    """The bytes that `--budget` leaves for tensors."""
    if manifest.settings.budget is None:
        return None
    text = canonical_json(manifest.with_step(step))
    escapes = text.count(b'"') + text.count(b"\\")  # the manifest is a string inside the header's JSON
    return manifest.settings.budget - len(text) - escapes - HEADER_ALLOWANCE
