"""Where a store's bytes go: by class, by tensor and by step. It knows tensors only as `rows/` or `shared/`."""

from cil.runtime.model.store import Store, header_bytes
from cil.tools.audit.report import Audit, ClassEntry, StepEntry, TensorEntry

EXEMPLARS_A_CLASS = 20


def account(audit: Audit, store: Store, data: bytes) -> None:
    """Fill in what `data`, the store's file, says about itself."""
    manifest, tensors = store.manifest, store.tensors
    owners, images = tensors["rows/class"], tensors["rows/images"]
    row_bytes = sum(tensor[:1].nbytes for name, tensor in tensors.items() if name.startswith("rows/"))
    for record in manifest.classes:
        behind = images[owners == record.value].tolist()
        audit.classes.append(
            ClassEntry(
                name=record.name,
                value=record.value,
                step=record.step,
                bytes=row_bytes * len(behind),
                centres=len(behind),
                images=record.images,
                fewest_images=min(behind, default=None),
            )
        )
    settings = manifest.settings
    audit.task, audit.method, audit.backbone = settings.task, settings.method, settings.backbone
    behind = images[owners == 0].tolist()
    audit.background_centres, audit.background_fewest_images = len(behind), min(behind, default=None)
    audit.background_bytes = row_bytes * len(behind)
    audit.shared_bytes = sum(tensor.nbytes for name, tensor in tensors.items() if not name.startswith("rows/"))
    audit.header_bytes = header_bytes(data)
    audit.fewest_images = min(images.tolist(), default=None)
    audit.tensors = [TensorEntry(name, str(t.dtype), t.shape, t.nbytes) for name, t in sorted(tensors.items())]
    audit.steps = _steps(store)
    audit.images = sum(step.images for step in manifest.steps)
    audit.image_bytes = sum(step.image_bytes for step in manifest.steps)
    exemplars = min(sum(min(record.images, EXEMPLARS_A_CLASS) for record in manifest.classes), audit.images)
    audit.exemplar_bytes = exemplars * audit.image_bytes // max(audit.images, 1)


def _steps(store: Store) -> list[StepEntry]:
    names = dict(enumerate(store.manifest.names))
    entries, before = [], 0
    for number, step in enumerate(store.manifest.steps, start=1):
        entries.append(
            StepEntry(
                step=number,
                kind=step.kind,
                classes=tuple(names[value] for value in step.values if value in names),
                images=step.images,
                image_bytes=step.image_bytes,
                tensor_bytes=step.tensor_bytes,
                growth_bytes=step.tensor_bytes - before,
                link=step.link,
            )
        )
        before = step.tensor_bytes
    return entries
