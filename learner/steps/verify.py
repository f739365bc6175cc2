"""The check of a step's graphs against the learner, before the commit."""

from collections.abc import Mapping, Sequence

import numpy as np

from cil.learner.method import Outcome
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.engines.cpu import import_onnxruntime, session_options
from cil.runtime.errors import CheckFailed
from cil.runtime.model.folder import Snapshot

MIN_AGREEMENT = 0.999


def require_runtime() -> None:
    """Before the slow work, which could not be committed without it."""
    import_onnxruntime()


def run_graphs(graphs: Sequence[bytes], inputs: Mapping[str, Array]) -> Labels:
    """One after the other, in plain ONNX Runtime on the CPU, in fp32."""
    runtime, tensors = import_onnxruntime(), dict(inputs)
    for graph in graphs:
        session = runtime.InferenceSession(graph, session_options(), providers=["CPUExecutionProvider"])
        outputs = [item.name for item in session.get_outputs()]
        values = session.run(outputs, {item.name: tensors[item.name] for item in session.get_inputs()})
        tensors.update(zip(outputs, values, strict=True))
    return np.asarray(tensors["labels"], np.int32)


def check_export(outcome: Outcome, previous: Snapshot | None, images: Pixels) -> float:
    """The percentage of labels on which graphs and learner agree."""
    if outcome.features:
        found = run_graphs([outcome.objects["head"]], {"image": images, "features": outcome.features(images)})
    else:
        unchanged = previous and "backbone" not in outcome.objects
        backbone = previous.read("backbone") if previous and unchanged else outcome.objects["backbone"]
        found = run_graphs([backbone, outcome.objects["head"]], {"image": images})
    agreement = float((found == outcome.reference(images)).mean())
    if agreement < MIN_AGREEMENT:
        raise CheckFailed(
            f"The exported graph agrees with the learner on {agreement:.2%} of labels, below {MIN_AGREEMENT:.1%}. "
            "The model is unchanged. Run `cil doctor` to check this machine's ONNX Runtime."
        )
    return 100 * agreement
