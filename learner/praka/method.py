"""PRAKA (Shi and Ye, ICCV 2023): classification that retrains a ResNet-18 and keeps one mean a class."""

import math
from copy import deepcopy
from functools import partial
from statistics import median

import numpy as np
import torch

from cil.export.graphs.resnet import linear_head_graph, resnet_graph
from cil.learner.data.dataset import Dataset
from cil.learner.method import Outcome, Request, Step
from cil.learner.praka.network import Classifier, feature_width
from cil.learner.praka.objective import TEMPERATURE, Objective, Past, extract
from cil.learner.praka.options import PRESETS, PUBLISHED_EPOCHS, Options, Preset, rate_factor
from cil.learner.praka.prototypes import Prototypes, measure
from cil.learner.training import weights
from cil.learner.training.admission import admit_step, require_task
from cil.learner.training.batches import Batches
from cil.learner.training.loop import refuse_divergence, train
from cil.learner.training.options import apply_options, choose
from cil.learner.training.resnets import FIRST_STAGE
from cil.learner.training.session import Session, open_session
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import Settings


def configure(request: Request, data: Dataset) -> Settings:
    require_task(data, "classification", "praka")
    side = max(request.size_wh) if request.size_wh else median(max(sample.size_wh) for sample in data.samples)
    nearest = min(PRESETS, key=lambda name: abs(math.log(PRESETS[name].side / side)))
    name = choose("--preset", request.preset or nearest, PRESETS, "praka")
    return Settings(
        task="classification",
        method="praka",
        backbone=choose("--backbone", request.backbone or "resnet18", FIRST_STAGE, "praka"),
        size=request.size_wh or (PRESETS[name].side, PRESETS[name].side),
        recipe={"stem": 7 if PRESETS[name].large_stem else 3},
        preset=name,
    )


def learn(step: Step) -> Outcome:
    settings, where = step.manifest.settings, step.device.where
    preset = PRESETS[str(settings.preset)]
    options = apply_options(preset.options, step.options, "praka")
    admit_step(step, bytes_a_class=4 * feature_width(settings.backbone) + 10)
    published = PUBLISHED_EPOCHS if step.previous else preset.first_epochs
    epochs = step.epochs or published
    prepare = partial(weights.normalise, mean=preset.mean, std=preset.std)
    with open_session(step, options, epochs) as session:
        batches = Batches(session, preset.augment, options.batch, options.workers, preset.keep_last_batch)
        network, past = _start(session, preset, options)
        network.rotated.requires_grad_(options.rotation)
        network.plain.requires_grad_(options.trains_plain_head)
        train(
            network,
            Objective(network, past, options, prepare, session.device, batches.per_process),
            torch.optim.Adam([p for p in network.parameters() if p.requires_grad], options.lr, weight_decay=2e-4),
            lambda at: rate_factor(
                at, batches.per_epoch, epochs, options.schedule, published_length=epochs == published
            ),
            batches,
        )
        if not options.trains_plain_head:
            network.adopt_upright_outputs()
        measured = class_means(network, batches)
        refuse_divergence([measured.centres], epochs, options.lr)
        tensors = _store(step, measured)
    values, arrays = [record.value for record in step.manifest.classes], weights.weight_arrays(network)
    if len(values) == 1:
        session.notes.append('With one class, praka gives that answer to every image. It has no "unknown".')
    return Outcome(
        tensors=tensors,
        objects={
            "backbone": resnet_graph(arrays, settings.size, preset.mean, preset.std),
            "head": linear_head_graph(arrays["plain.weight"], arrays["plain.bias"], values, TEMPERATURE),
            "weights": weights.weight_bytes(arrays),
        },
        reference=weights.reference(lambda x: network.plain(network.backbone(prepare(x))).argmax(1), values, where),
        notes=tuple(session.notes),
        device=session.device,
    )


def committed_network(model: Snapshot, where: torch.device) -> Classifier:
    """Its outputs are in the order of the manifest's classes."""
    settings = model.manifest.settings
    large_stem = PRESETS[str(settings.preset)].large_stem
    network = Classifier(settings.backbone, len(model.manifest.classes), large_stem=large_stem)
    weights.load_committed(network, model)
    weights.place(network, where)
    return network.eval()


@torch.no_grad()
def class_means(network: Classifier, batches: Batches) -> Prototypes:
    step = batches.session.step
    preset = PRESETS[str(step.manifest.settings.preset)]
    features = (
        (
            extract(network.backbone, weights.normalise(images, preset.mean, preset.std), batches.session.device),
            labels.flatten() - 1,
        )
        for images, labels in batches.every_image()
    )
    return measure(features, len(step.values) - 1, network.plain.in_features, batches.session.group)


def _start(session: Session, preset: Preset, options: Options) -> tuple[Classifier, Past | None]:
    step, where = session.step, session.group.where
    backbone, new, previous = step.manifest.settings.backbone, len(step.values) - 1, step.previous
    network = Classifier(backbone, len(previous.manifest.classes) if previous else new, large_stem=preset.large_stem)
    if previous:
        weights.load_committed(network, previous)
        network.add_classes(new)
    elif options.pretrained:
        if backbone != "resnet18" or not preset.large_stem:
            raise CilError("--set pretrained=on needs the ImageNet network. Add --backbone resnet18 --preset imagenet.")
        weights.load_imagenet(network.backbone, backbone, session)
    weights.place(network, where)
    if previous is None:
        return network, None
    centres, radius = previous.tensors["rows/centre"], float(previous.tensors["shared/radius"][0])
    return network, Past(deepcopy(network.backbone).eval(), Prototypes(torch.tensor(centres, device=where), radius))


def _store(step: Step, measured: Prototypes) -> dict[str, Array]:
    images = np.bincount([sample.labels[0] for sample in step.data.samples])[1:]
    rows: dict[str, Array] = {
        "rows/class": np.array(step.values[1:], np.uint16),
        "rows/images": images.astype(np.uint32),
        "rows/count": images.astype(np.float32),
        "rows/centre": measured.centres.cpu().numpy(),
    }
    if step.previous is None:
        return rows | {"shared/radius": np.array([measured.radius], np.float32)}
    old = step.previous.tensors
    return old | {name: np.concatenate([old[name], array]) for name, array in rows.items()}
