"""SIGKILLs at random points of learn, merge, undo and install, with the real backbone on generated scenes.

Usage: python benchmarks/kills.py [--count 200] [--seed 0]
"""

import argparse
import json
import os
import random
import shutil
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

from forked import KILLED, at_change, before_each_change, die, must_run, run_forked

from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder
from cil.tools.audit.run import audit_path
from cil.tools.scenes import write_segmentation

Command = tuple[object, ...]
_MARK = "<change>"


def copy_model(source: Path, target: Path) -> Path:
    """Objects never change, so the copy may link to them."""
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("objects"))
    shutil.copytree(source / "objects", target / "objects", copy_function=os.link)
    return target


def scenarios(work: Path) -> list[tuple[Path, Command]]:
    """Each command, with the model that it starts from."""

    def learn(name: str) -> Command:
        folder = write_segmentation(work / name, [name], 4, size_wh=(64, 48))
        return ("learn", "--new-classes", folder, "--size", 28, "--device", "cpu")

    first, crate, pack = work / "first", learn("crate"), work / "step.cilpack"
    must_run(*learn("ball"), "--model", first)
    second, other = copy_model(first, work / "second"), copy_model(first, work / "other")
    must_run(*crate, "--model", second)
    must_run(*learn("cone"), "--model", other)
    must_run("pack", "--model", second, "--out", pack, "--no-backbone")
    merge = ("merge", other, "--device", "cpu")
    return [(first, crate), (second, merge), (second, ("undo",)), (first, ("install", pack))]


def aftermath(model: Path, states: dict[str, str]) -> list[str]:
    try:
        state = states.get(ModelFolder(model).load().hash, "failed")
    except CilError:
        return ["failed"]
    problems = {problem.kind for problem in audit_path(model).problems}
    if problems - {"leftover"} or run_forked("rename", "ball", "orb", "--model", model).status:
        return ["failed"]
    if not problems:
        return [state]
    return [state, "left files, then cleaned"] if audit_path(model).ok else ["failed"]


def kill_often(start: Path, command: Command, model: Path, count: int, rng: random.Random) -> Counter[str]:
    """A commit is a sliver of a command's time, so every other kill comes at a random change to the folder."""
    command = (*command, "--model", copy_model(start, model))
    whole = must_run(*command, prepare=lambda: before_each_change(model, lambda: print(_MARK)))
    states = {ModelFolder(start).load().hash: "old step", ModelFolder(model).load().hash: "new step"}
    tally = Counter[str]()
    while tally["kills"] < count:
        copy_model(start, model)
        if tally["kills"] % 2:
            result = run_forked(*command, prepare=at_change(model, rng.randrange(whole.output.count(_MARK)), die))
        else:
            result = run_forked(*command, kill_after=rng.uniform(0, whole.seconds))
        if result.status == KILLED:
            tally.update(["kills", *aftermath(model, states)])
        elif result.status:
            raise SystemExit(result.output)
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # Once, and not in every child. Torch must not run here: its threads would not survive a fork.
    for module in ("cil.learner.steps.learner", "cil.learner.mixture.method", "torch._dynamo", "onnxruntime"):
        import_module(module)
    rng, tally = random.Random(options.seed), {}
    with tempfile.TemporaryDirectory() as work:
        cases = scenarios(Path(work))
        for start, command in cases:
            tally[command[0]] = kill_often(start, command, Path(work, "model"), options.count // len(cases), rng)
    print(json.dumps(tally, indent=2))
    raise SystemExit(any(counts["failed"] for counts in tally.values()))


if __name__ == "__main__":
    main()
