"""Making solids beside the page: a coarse draft at once, and then the one that an export writes."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from recon.errors import InputError
from recon.exporting.layout import Layout
from recon.exporting.report import ExportReport
from recon.printing.settings import ExportSettings
from recon.printing.workpiece import Workpiece

log = logging.getLogger(__name__)

_DRAFT_FACES = 40_000
_PAUSE_SECONDS = 0.5  # for the draft to reach the screen, and for a next edit to come


@dataclass(frozen=True)
class Made:
    rank: tuple[int, bool]  # the number of its request, and whether it is exact; the highest is to be shown
    settings: ExportSettings  # as asked for
    layout: Layout
    report: ExportReport | None = None  # of an exact one


def draft_layout(workpiece: Workpiece, settings: ExportSettings) -> Layout:
    coarse = replace(settings, grid_faces=min(settings.grid_faces, _DRAFT_FACES), max_faces=None, hollow_mm=None)
    return Layout.for_printer(workpiece.edited_solid(coarse), coarse)


def exact_layout(workpiece: Workpiece, settings: ExportSettings) -> Layout:
    return Layout.for_printer(workpiece.solid(settings), settings)


class Maker:
    """`show` and `refuse` are called in its own threads."""

    def __init__(
        self, workpiece: Workpiece, show: Callable[[Made], None], refuse: Callable[[ExportSettings, str], None]
    ) -> None:
        self._exact, self._draft, self._show, self._refuse = workpiece, workpiece.fork(), show, refuse
        self._drafting, self._finishing = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._latest = 0

    def ask(self, settings: ExportSettings) -> None:
        """Earlier requests that have not been begun are passed over."""
        self._latest += 1
        self._drafting.submit(self._make_draft, self._latest, settings)

    def later(self, job: Callable[[], None]) -> None:
        """Does a job with the workpiece, between two solids."""
        self._finishing.submit(job)

    def close(self) -> None:
        self._latest += 1
        self._drafting.shutdown()
        self._finishing.shutdown()

    def _make_draft(self, number: int, settings: ExportSettings) -> None:
        if number != self._latest:
            return
        try:
            self._show(Made((number, False), settings, draft_layout(self._draft, settings)))
        except Exception as error:  # the finer solid may do, and says why if it does not
            log.debug("No draft was made.", exc_info=error)
        self._finishing.submit(self._finish, number, settings, time.monotonic() + _PAUSE_SECONDS)

    def _finish(self, number: int, settings: ExportSettings, start: float) -> None:
        time.sleep(max(0, start - time.monotonic()))
        try:
            if number == self._latest:
                layout = exact_layout(self._exact, settings)
            if number == self._latest:
                self._show(Made((number, True), settings, layout, layout.report("", layout.printability())))
        except Exception as error:
            self._refuse(settings, explained(error))


def explained(error: Exception) -> str:
    """A fault of the program is also logged, since a thread's would pass unnoticed."""
    if not isinstance(error, InputError | OSError):
        log.error("The page met a fault.", exc_info=error)
    return str(error) or type(error).__name__
