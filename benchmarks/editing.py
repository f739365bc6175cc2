"""What merging, forgetting and extending cost on VOC, and how well replayed samples foretell a class's fall."""

from dataclasses import replace
from pathlib import Path
from statistics import correlation, mean

from trial import Trial, command_line, print_row

from cil import Learner
from cil.learner.data.dataset import Dataset

FALL = 5  # points


def merging(trial: Trial, base: Path, names: list[str]) -> None:
    three, two = names[15:18], names[18:]
    ours, theirs = trial.learn(trial.model("ours", base), three), trial.learn(trial.model("theirs", base), two)
    sequence = trial.learn(trial.model("sequence", ours), two)
    Learner(ours).merge(theirs)
    print_row("15, then 3 and 2: merged, in sequence", trial.score(ours).overall, trial.score(sequence).overall)
    ours, theirs = trial.learn(trial.model("ours"), names[:10]), trial.learn(trial.model("theirs"), names[10:])
    sequence = trial.learn(trial.model("sequence", ours), names[10:])
    Learner(ours).merge(theirs)
    print_row("10 and 10: merged, in sequence", trial.score(ours).overall, trial.score(sequence).overall)


def forgetting(trial: Trial, base: Path, names: list[str]) -> None:
    before = trial.score(base).by_class
    for name in ("cat", "chair", "person"):
        Learner(model := trial.model("forgetful", base)).forget(name)
        after, others = trial.score(model).by_class, [other for other in names[:15] if other != name]
        print_row(f"The others without {name}, with it", *(mean(s[n] for n in others) for s in (after, before)))


def extending(trial: Trial, base: Path, names: list[str]) -> None:
    """The five classes share two models, to spare scoring."""
    halves, whole = trial.model("halves", base), trial.model("whole", base)
    for name in names[15:]:
        trial.learn(whole, [name])
        for half in (0, 1):
            Learner(halves).learn(trial.step([name], slice(half, None, 2)))
    found = trial.score(halves).by_class, trial.score(whole).by_class
    for name in names[15:]:
        print_row(f"{name} from two halves, at once", *(scores[name] for scores in found))


def estimating(trial: Trial, base: Path, names: list[str]) -> None:
    """Ordinary steps, and harmful ones that teach an old class again under a wrong name."""
    changes: list[tuple[float, float]] = []

    def step(model: Path, data: Dataset, before: dict[str, float]) -> dict[str, float]:
        estimates, after = Learner(model).learn(data).old_classes, trial.score(model).by_class
        changes.extend((new - old, after[name] - before[name]) for name, (old, new) in estimates.items())
        return after

    model = trial.model("ordinary", base)
    scores = first = trial.score(base).by_class
    for name in names[15:]:
        scores = step(model, trial.step([name]), scores)
    for name, most in [("cat", 5), ("cow", 10), ("bus", 20), ("chair", 20), ("dog", None)]:
        wrong = replace(trial.step([name], slice(most)), names=("background", "wrong"))
        step(trial.model("harmed", base), wrong, first)
    print_row(f"Correlation over {len(changes)} changes", f"{correlation(*zip(*changes, strict=True)):.2f}")
    print_row("Mean error", mean(abs(estimate - real) for estimate, real in changes))
    falls = [f"{real:.0f} ({estimate:.0f})" for estimate, real in changes if min(estimate, real) < -FALL]
    print_row(f"Falls over {FALL}: real (estimated)", ", ".join(falls))


def main() -> None:
    parts = {part.__name__: part for part in (merging, forgetting, extending, estimating)}
    arguments = command_line(__doc__, *parts)
    trial = arguments.trial("voc")
    names = trial.names
    base = trial.learn(trial.model("base"), names[:15])
    for name in arguments.only:
        parts[name](trial, base, names)


if __name__ == "__main__":
    main()
