"""`cil bench`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from cil.runtime.errors import needs_extra
from cil.tools.console import DeviceOption, JsonOption, SeedOption, WeightsOption, messages, print_json, print_table

app = typer.Typer()
MOST_REPEATS = 100


def _as_learn(*names: str, **settings: Any) -> Any:
    return typer.Option(
        *names, rich_help_panel="As for cil learn. Beside another method, mixture keeps its defaults", **settings
    )


@app.command()
def bench(
    data: Annotated[Path, typer.Argument(help="A published data set as distributed, or any labelled folder or zip.")],
    method: Annotated[str, typer.Option(metavar="A,B", help="Some of: mixture, star, star-m, praka.")] = "mixture",
    protocol: Annotated[str | None, typer.Option(metavar="X-Y", help="X classes first, then Y a step.")] = None,
    disjoint: Annotated[bool, typer.Option("--disjoint", help="Train on no image that shows a later class.")] = False,
    class_order: Annotated[
        str | None, typer.Option(metavar="A,B", help="Learn these classes first, in this order.")
    ] = None,
    shots: Annotated[
        int | None, typer.Option(metavar="N", help="The most images of each class after the first step.")
    ] = None,
    validate: Annotated[
        bool, typer.Option("--validate", help="Score a fifth of the training images, and no test image.")
    ] = False,
    last_step_only: Annotated[bool, typer.Option("--last-step-only", help="Score once, after the last step.")] = False,
    baselines: Annotated[bool, typer.Option(help="Also run fine-tuning and joint training.")] = True,
    seed: SeedOption = 0,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many seeds, counted from --seed.")] = 1,
    orders: Annotated[
        int, typer.Option(metavar="N", help="How many class orders: the standard one, then shuffles.")
    ] = 1,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write results and figures here. The same command then resumes.")
    ] = None,
    backbone: Annotated[str | None, _as_learn(metavar="NAME", help="The pretrained network.")] = None,
    size: Annotated[str | None, _as_learn(metavar="N|WxH", help="The size that images are stretched to.")] = None,
    tile: Annotated[
        str | None, _as_learn(metavar="N|WxH", help="Learn and score in tiles of this many pixels.")
    ] = None,
    preset: Annotated[str | None, _as_learn(metavar="NAME", help="fast, balanced or accurate.")] = None,
    budget: Annotated[int | None, _as_learn(metavar="BYTES", help="Hold the store under this size.")] = None,
    epochs: Annotated[int | None, _as_learn(metavar="N", help="How long star and praka train.")] = None,
    options: Annotated[
        list[str] | None, _as_learn("--set", metavar="NAME=VALUE", help="An option of the method.")
    ] = None,
    device: DeviceOption = "auto",
    weights: WeightsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare methods on one data set, beside fine-tuning and joint training. It writes no model."""
    import msgspec

    from cil.export.destination import refuse_file, refuse_inside, write_folder
    from cil.learner.flags import FixedFlags, check_range
    from cil.learner.method import Request
    from cil.runtime.progress import progress_bars
    from cil.tools.bench.contenders import StepFlags, line_up, parse_methods
    from cil.tools.bench.datasets import open_splits
    from cil.tools.bench.protocol import choose_protocol, parse_protocol
    from cil.tools.bench.splits import hold_out, order_classes
    from cil.tools.commands.learn import parse_options

    names, asked = parse_methods(method), None if protocol is None else parse_protocol(protocol)
    check_range("--seed", seed, 0)
    for flag, value in {"--epochs": epochs, "--shots": shots, "--budget": budget}.items():
        check_range(flag, value, 1)
    check_range("--seeds", seeds, 1, MOST_REPEATS)
    check_range("--orders", orders, 1, MOST_REPEATS)
    fixed = FixedFlags.parse(size=size, tile=tile)
    request = Request(backbone, fixed.size, preset, tile_wh=fixed.tile)
    flags = StepFlags("", request, epochs, parse_options(options or []), budget)
    with needs_extra("learn", "A benchmark"):
        from cil.learner.device import choose_device
        from cil.learner.training.process_group import is_first_process
        from cil.tools.bench.compare import compare
    where, speaks = choose_device(device), is_first_process()
    if out:
        out = out.expanduser()
        refuse_inside(out, data, "the data set")
        refuse_file(out)
        with needs_extra("plot", "The plot of --out"):
            from cil.tools.bench.plot import plot_png
    with progress_bars(show=speaks) as progress:
        splits = open_splits(data.expanduser(), progress)
        if validate:
            splits = hold_out(splits, "is run with --validate")
        if class_order is not None:
            splits = order_classes(splits, [name.strip() for name in class_order.split(",") if name.strip()])
        chosen = choose_protocol(splits, asked, disjoint=disjoint, shots=shots)
        contenders = line_up(names, flags, splits, chosen, baselines=baselines)
        if out:
            out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made is found before any training
        every_seed = range(seed, seed + seeds)
        for report in compare(
            splits,
            chosen,
            contenders,
            seeds=every_seed,
            orders=orders,
            device=where,
            progress=progress,
            weights=weights,
            every_step=not last_step_only,
            out=out,
        ):
            document = msgspec.to_builtins(report)
            if out and speaks:
                write_folder(
                    out, {"bench.json": json.dumps(document, indent=2).encode(), "bench.png": plot_png(report)}
                )
    if not speaks:
        return
    for note in report.notes:
        messages.print(f"note: {note}")
    if as_json:
        print_json(document)
    else:
        print_table(*report.score_table(), f"{report.title}: {report.measure} in %")
        print_table(*report.cost_table(), f"Kept after the last step, and learning time on {report.device}")
