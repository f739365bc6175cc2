"""STAR (Chen et al., NeurIPS 2023): segmentation that retrains DeepLabv3 and replays one prototype a class."""

from copy import deepcopy
from dataclasses import fields

import numpy as np
import torch
from torch import Tensor, nn

from cil.export.graphs.deeplab import STRIDE, binary_heads_graph, deeplab_graph
from cil.export.graphs.graph import IMAGENET_MEAN, IMAGENET_STD
from cil.learner.data.dataset import IGNORE, Dataset
from cil.learner.method import Outcome, Request, Step
from cil.learner.star.counts import plan_step
from cil.learner.star.network import BACKBONES, DeepLabV3, decide, feature_width
from cil.learner.star.objective import Objective, Past, consult, extract
from cil.learner.star.options import EPOCHS, PRESETS, Options, rate_factor
from cil.learner.star.statistics import Statistics, at_cells, measure
from cil.learner.training import weights
from cil.learner.training.admission import admit_step, require_task
from cil.learner.training.augment import crop_scene
from cil.learner.training.batches import Batches
from cil.learner.training.loop import refuse_divergence, train
from cil.learner.training.options import apply_options, choose
from cil.learner.training.process_group import ProcessGroup
from cil.learner.training.resnets import NARROW
from cil.learner.training.session import Session, open_session
from cil.runtime.arrays import Array
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import Settings
from cil.runtime.model.schema import SCHEMAS

LATER_RATE = 0.1  # of all but the new heads, after the first step


def configure(request: Request, data: Dataset) -> Settings:
    require_task(data, "segmentation", "star")
    backbone = choose("--backbone", request.backbone or "resnet101", BACKBONES, "star")
    return Settings(
        task="segmentation",
        method="star",
        backbone=backbone,
        size=request.size_wh or (512, 512),
        recipe={"network": "deeplabv3", "stride": STRIDE, "width": feature_width(backbone)},
        preset=choose("--preset", request.preset or "voc", PRESETS, "star"),
    )


def learn(step: Step) -> Outcome:
    settings, new, where = step.manifest.settings, len(step.values) - 1, step.device.where
    options = apply_options(PRESETS[str(settings.preset)], step.options, "star")
    # The statistics, the mask value and the number of images.
    admit_step(step, bytes_a_class=4 * (2 * feature_width(settings.backbone) + 3) + 2 + 4)
    with open_session(step, options, step.epochs or EPOCHS[str(settings.preset)]) as session:
        batches = Batches(session, crop_scene, options.batch, options.workers)
        if step.previous is None:
            network, past = DeepLabV3(settings.backbone, new), None
            if options.pretrained and settings.backbone not in NARROW:
                weights.load_imagenet(network.backbone, settings.backbone, session)
            synchronise_batch_norm(network, session.group)
        else:
            teacher = committed_network(step.previous, where)
            network, past = _student(teacher, new), _recall(step.previous, teacher, batches, options)
        weights.place(network, where)
        iterations = session.epochs * batches.per_epoch
        train(
            network,
            Objective(network, new, past, options, session.device, session.group.size),
            make_optimiser(network, options),
            lambda iteration: rate_factor(iteration, iterations, options.warmup),
            batches,
        )
        network.join_heads()
        measured = class_statistics(network, batches)
        refuse_divergence([measured.centre, measured.norm_mean, measured.norm_std], session.epochs, options.lr)
        tensors = _store(session, measured, past)
    values, arrays = [record.value for record in step.manifest.classes], weights.weight_arrays(network)
    return Outcome(
        tensors=tensors,
        objects={
            "backbone": deeplab_graph(arrays, settings.size),
            "head": binary_heads_graph(arrays["heads.0.weight"], arrays["heads.0.bias"], values, settings.size),
            "weights": weights.weight_bytes(arrays),
        },
        reference=weights.reference(
            lambda images: decide(network(weights.normalise(images, IMAGENET_MEAN, IMAGENET_STD))), [0, *values], where
        ),
        notes=tuple(session.notes),
        device=session.device,
    )


def committed_network(model: Snapshot, where: torch.device) -> DeepLabV3:
    """Its heads are in the order of the manifest's classes."""
    network = DeepLabV3(model.manifest.settings.backbone, len(model.manifest.classes))
    weights.load_committed(network, model)
    weights.place(network, where)
    return network.eval()


def synchronise_batch_norm(network: DeepLabV3, group: ProcessGroup) -> None:
    """Several GPUs normalise with the statistics of the whole batch, as the authors' do. Torch cannot on CPUs."""
    if group.size > 1 and group.where.type == "cuda":
        nn.SyncBatchNorm.convert_sync_batchnorm(network)


def make_optimiser(network: DeepLabV3, options: Options) -> torch.optim.SGD:
    *old_heads, new_heads = network.heads
    rate = options.lr * (LATER_RATE if old_heads else 1)
    middle = nn.ModuleList([network.aspp, network.pooled, network.project, network.neck, *old_heads])
    parts = ((network.backbone, rate * options.backbone_lr), (middle, rate), (new_heads, options.lr))
    groups = [{"params": [p for p in part.parameters() if p.requires_grad], "lr": lr} for part, lr in parts]
    return torch.optim.SGD(groups, lr=options.lr, momentum=0.9, nesterov=True, weight_decay=1e-4)


@torch.no_grad()
def class_statistics(network: DeepLabV3, batches: Batches) -> Statistics:
    """Row 0 is background, and the step's classes follow."""
    step, device = batches.session.step, batches.session.device
    features = ((extract(network, images, device), masks) for images, masks in batches.every_image())
    return measure(features, len(step.values) - 1, network.width, batches.session.group)


def _student(teacher: DeepLabV3, new: int) -> DeepLabV3:
    """It trains in evaluation mode: BatchNorm is fixed whole, and dropout is off."""
    student = deepcopy(teacher)
    for module in student.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.requires_grad_(False)
    student.add_heads(new)
    return student


def _recall(previous: Snapshot, teacher: DeepLabV3, batches: Batches, options: Options) -> Past:
    step, group, stored = batches.session.step, batches.session.group, previous.tensors

    def tensor(array: Array) -> Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(group.where)

    statistics = Statistics(*(tensor(stored[f"rows/{field.name}"]) for field in fields(Statistics)))
    head_of = {record.value: head for head, record in enumerate(previous.manifest.classes, start=1)}
    heads = tensor(np.array([head_of[value] for value in stored["rows/class"].tolist()])).long()
    found = torch.zeros(1 + len(head_of), dtype=torch.int64, device=group.where)
    for images, masks in batches.counting():
        features, pseudo = consult(teacher, images, masks, batches.session.device)
        cells = at_cells(pseudo, features)
        found += torch.bincount(cells[cells != IGNORE], minlength=len(found))
    group.total(found)
    plan = plan_step(
        statistics.count,
        float(stored["shared/background_count"][0]),
        found[heads],
        float(found[0]),
        new=len(step.values) - 1,
        batches=batches.per_epoch,
        options=options,
    )
    return Past(teacher, statistics, heads, plan)


def _store(session: Session, measured: Statistics, past: Past | None) -> dict[str, Array]:
    step = session.step
    rows = {f"rows/{field.name}": getattr(measured, field.name)[1:].cpu().numpy() for field in fields(Statistics)}
    rows["rows/class"] = np.array(step.values[1:])
    keep = rows["rows/images"] >= step.manifest.settings.min_images
    for name, kept, cells in zip(step.data.names[1:], keep, rows["rows/count"], strict=True):
        if not kept or cells < 2:
            result = "its prototype has no spread" if kept else "it has no prototype and later steps cannot replay it"
            session.notes.append(
                f"{name!r} covers only {cells:.0f} of the {STRIDE}-pixel cells in all its images, so {result}. "
                "More images or a larger --size would help."
            )
    tensors = {name: array[keep] for name, array in rows.items()}
    if step.previous and past:
        old = step.previous.tensors | {"rows/count": past.plan.counts.cpu().numpy()}
        tensors = {name: np.concatenate([old[name], array]) for name, array in tensors.items()}
    tensors["shared/background_count"] = np.array([past.plan.background if past else float(measured.count[0])])
    return {name: array.astype(SCHEMAS["star"][name][0]) for name, array in tensors.items()}
