"""Where a store's bytes go: by class, by tensor and by step. And where a head's go."""

import onnx

from cil.runtime.model.changes import class_names, describe_step
from cil.runtime.model.store import Store, header_bytes
from cil.tools.audit.report import Audit, ClassEntry, GroupEntry, StepEntry, TensorEntry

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
    for group in sorted({name.partition("/")[0] for name in tensors} - {"rows"}):
        used = sum(tensor.nbytes for name, tensor in tensors.items() if name.startswith(f"{group}/"))
        behind = tensors[f"{group}/images"].tolist() if f"{group}/images" in tensors else []
        audit.groups.append(GroupEntry(group, used, len(behind), min(behind, default=None)))
    audit.shared_bytes = sum(group.bytes for group in audit.groups)
    audit.header_bytes = header_bytes(data)
    audit.fewest_images = min([*images.tolist(), *map(int, tensors.get("good/images", ()))], default=None)
    audit.tensors = [TensorEntry(name, str(t.dtype), t.shape, t.nbytes) for name, t in sorted(tensors.items())]
    audit.steps = _steps(store)
    audit.images = sum(step.images for step in manifest.steps)
    audit.image_bytes = sum(step.image_bytes for step in manifest.steps)
    exemplars = min(sum(min(record.images, EXEMPLARS_A_CLASS) for record in manifest.classes), audit.images)
    audit.exemplar_images, audit.exemplar_bytes = exemplars, exemplars * audit.image_bytes // max(audit.images, 1)


def head_tensors(head: bytes) -> list[TensorEntry]:
    """The largest first. The rest of the head's bytes are its list of operations."""
    graph = onnx.load_model_from_string(head).graph
    arrays = {item.name: onnx.numpy_helper.to_array(item) for item in graph.initializer}
    entries = (TensorEntry(name, str(array.dtype), array.shape, array.nbytes) for name, array in arrays.items())
    return sorted(entries, key=lambda entry: -entry.bytes)


def _steps(store: Store) -> list[StepEntry]:
    entries, before = [], 0
    for number, step in enumerate(store.manifest.steps, start=1):
        entries.append(
            StepEntry(
                step=number,
                kind=step.kind,
                classes=tuple(class_names(store.manifest, step)),
                images=step.images,
                image_bytes=step.image_bytes,
                tensor_bytes=step.tensor_bytes,
                growth_bytes=step.tensor_bytes - before,
                link=step.link,
                change=describe_step(store.manifest, step),
                date=step.date,
                comment=step.comment,
            )
        )
        before = step.tensor_bytes
    return entries
