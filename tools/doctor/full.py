"""The order of `cil doctor --full`, and the model that each part of it tries."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from cil.export.sample import sample_step
from cil.runtime.engines.engine import with_newest_step
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder
from cil.tools.doctor import acceptance
from cil.tools.doctor.acceptance import Task
from cil.tools.doctor.engines import Trial, try_engines


def accept_machine(
    own_model: ModelFolder, *, device: str, weights: Path | None, say: Callable[[str], None]
) -> tuple[list[Task], list[Trial]]:
    """The user's model is only read. Without one, the engines get the model that is learned here."""
    with tempfile.TemporaryDirectory(prefix="cil-doctor-") as temporary:
        work = Path(temporary)
        learned = ModelFolder(work / "model")
        say("Learning two small steps.")
        tasks = list(acceptance.learn(learned.path, work, device, weights))
        model = next((folder for folder in (own_model, learned) if folder.exists()), None)
        if model is None:
            say("Trying the engines on a model of DINOv2-S's shape, with random weights.")
            return [*tasks, Task("export and serve", "absent", "There is no model. Name one with --model.")], _try(None)
        say(f"Trying the engines on {'what was learned' if model is learned else model.path}.")
        trials = _try(model)
        engines = list(dict.fromkeys(trial.engine.partition("-")[0] for trial in trials))
        say(f"Exporting it, and serving a frame on {', '.join(engines)}.")
        return [*tasks, *acceptance.export_and_serve(model.path, work, engines)], trials


def _try(model: ModelFolder | None) -> list[Trial]:
    try:
        return with_newest_step(model, try_engines) if model else try_engines(sample_step())
    except CilError as error:  # without the reference, nothing can be compared
        return [Trial("cpu", str(error))]
