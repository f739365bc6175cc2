"""How a step's report is printed."""

from collections.abc import Mapping
from dataclasses import asdict

from cil.learner.steps.guard import Pair
from cil.learner.steps.report import StepReport
from cil.tools.console import output, print_json, print_note, print_table

MOST_CLASSES_SHOWN = 25


def print_step(report: StepReport, *, as_json: bool) -> None:
    for note in report.notes:
        if note not in report.early_notes:
            print_note(note)
    if as_json:
        print_json(asdict(report))
        return
    if report.size and report.class_sizes:
        print_sizes(report.size, report.tile, report.class_sizes)
    if report.fit:
        worst = sorted(report.fit.items(), key=lambda row: row[1])[:MOST_CLASSES_SHOWN]
        print_table(["Class", "Fit, %"], worst, "On this step's images")
        output.print("New images will score lower than the fit. Measure that with: cil eval DIR", soft_wrap=True)
    for where in sorted(set(report.judged_by_class.values())):
        names = [name for name, place in report.judged_by_class.items() if place == where]
        judged = {name: report.old_classes[name] for name in names if name not in report.unjudged}
        _print_changes("Old class", judged, f"On {where}")
    alarms = {name: shares for name, shares in report.false_alarms.items() if any(shares)}
    _print_changes("False alarms", alarms, "In % of the images without the class", rise_is_worse=True)
    scores = report.validation or {}
    rows = {
        "Step": report.step,
        "Classes added": ", ".join(report.added) or "none",
        "Classes extended": ", ".join(report.extended) or None,
        "Classes in all": len(report.classes),
        "Images": report.images or None,
        "Store bytes": report.store_bytes,
        "Graph check": report.export_agreement and "passed",
        "Validation mIoU without background": scores.get("miou_without_background"),
        "Validation mIoU with background": scores.get("miou"),
        "Validation accuracy": scores.get("accuracy"),
        "Device": report.device,
        "Time": f"{report.seconds:.1f} s",
    }
    print_table(["", ""], [(name, value) for name, value in rows.items() if value is not None])


def _print_changes(heading: str, changes: Mapping[str, Pair], title: str, *, rise_is_worse: bool = False) -> None:
    rows = sorted(
        ((name, old, new, new - old) for name, (old, new) in changes.items()),
        key=lambda row: row[3],
        reverse=rise_is_worse,
    )
    if rows:
        title += " (the worst changes)" if len(rows) > MOST_CLASSES_SHOWN else ""
        print_table([heading, "Before", "After", "Change"], rows[:MOST_CLASSES_SHOWN], title)


def print_sizes(size_wh: tuple[int, int], tile_wh: tuple[int, int] | None, sides: Mapping[str, float]) -> None:
    seen = "each tile of {}x{} pixels".format(*tile_wh) if tile_wh else "each image"
    output.print(f"The model sees {seen} at {size_wh[0]}x{size_wh[1]}.", soft_wrap=True)
    if sides:
        smallest = sorted(sides.items(), key=lambda row: row[1])[:MOST_CLASSES_SHOWN]
        print_table(["Class", "Typical side there, in pixels"], [(name, round(side)) for name, side in smallest])
