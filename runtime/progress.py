"""Progress, as bars on standard error or as calls to a listener."""

from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

Listener = Callable[[str, int, int], object]  # the stage, its finished units, and all its units. Raising cancels


class _ReportedProgress(Progress):
    def __init__(self, listener: Listener) -> None:
        # Without auto_refresh, `track` advances in the working thread, where a listener's exception stops the work.
        super().__init__(auto_refresh=False, disable=True, console=Console(quiet=True))
        self._listener = listener

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        task = next(task for task in self.tasks if task.id == task_id)
        self._listener(task.description, int(task.completed), int(task.total or 0))


class _Bars(Progress):
    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.stop()
        else:  # the bars go, so that the error's one line is all that is left
            self.live.transient = True
            self.live.stop()


def progress_bars(*, show: bool | Listener = True) -> Progress:
    if callable(show):
        return _ReportedProgress(show)
    return _Bars(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not show,
    )
