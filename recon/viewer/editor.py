"""The page on which a finished run's solid is edited and exported."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import viser

from recon.exporting.export import PRINT_SUFFIXES, SCREEN_SUFFIXES
from recon.exporting.report import ExportReport
from recon.mesh.frustums import frustums
from recon.mesh.triangles import Shell
from recon.printing.settings import ExportSettings
from recon.printing.workpiece import Workpiece
from recon.viewer.bench import OBJECT, Bench
from recon.viewer.cropping import Crop
from recon.viewer.display import Display
from recon.viewer.drawing import ORANGE, add_lines
from recon.viewer.maker import Maker, explained
from recon.viewer.page import Ray, paragraph, printable, wxyz
from recon.viewer.picking import Hit
from recon.viewer.sizing import SizeAndWalls
from recon.viewer.tools import TOOL, UPRIGHT_TOOL, Cut, EraseLump, ErasePiece, LayFlat, Measure, Smooth, Tool, Turn

TOOLS: dict[str, type[Tool]] = {
    "Look": Tool,
    "Crop": Crop,
    "Cut": Cut,
    "Erase a lump": EraseLump,
    "Erase a piece": ErasePiece,
    "Smooth": Smooth,
    "Lay flat": LayFlat,
    "Turn": Turn,
    "Measure": Measure,
    "Size and walls": SizeAndWalls,
}


class Store(Protocol):
    """Where the page's work goes."""

    def save(self, settings: ExportSettings) -> None: ...

    def export(self, workpiece: Workpiece, suffix: str, settings: ExportSettings) -> ExportReport: ...


class Editor(Bench):
    def __init__(
        self, server: viser.ViserServer, workpiece: Workpiece, settings: ExportSettings, store: Store, caution: str = ""
    ) -> None:
        """`caution` stands at the top of the panel."""
        super().__init__(server, workpiece, settings)
        self._store, self.on_change, gui = store, self._changed, self.gui
        with self.panel:
            gui.add_html(paragraph(caution, "color:#c92a2a;font-weight:600"), visible=bool(caution))
            headline = gui.add_html("")
            self._tool_name = self.watch(gui.add_dropdown("Tool", list(TOOLS)), lambda _: self._open_tool())
            self._tool_place = gui.add_folder(None)
            steps = {"Undo": self.history.undo, "Redo": self.history.redo, "Start over": self._start_over}
            self.add_buttons("Edits", {name: self._stepping(step) for name, step in steps.items()})
            self.display = Display(self, headline)
            points, lines = frustums(self.placement.cameras)
            cameras = add_lines(self.scene, f"{OBJECT}/cameras", points[lines], ORANGE)
            cameras.visible = False
            self.watch(gui.add_checkbox("Cameras", False), lambda on: setattr(cameras, "visible", on))
            self._suffix = gui.add_dropdown("Format", [*reversed(PRINT_SUFFIXES), *SCREEN_SUFFIXES])
            self._export_button = self.add_button("Export", self._export)
            self._exported = gui.add_html("")
            self.display.add_report()
        self._tool_panel: viser.GuiFolderHandle | None = None
        self._maker = Maker(workpiece, self.display.show, self._refuse)
        self._open_tool()
        self.frame_object()
        self._remake()

    def frame_object(self) -> None:
        self.look(self.size * np.array([0.9, -2.1, 1.0]), np.zeros(3), np.array([0, 0, 1]))

    def click(self, ray: Ray) -> None:
        if self.display.shell and (hit := Hit.of(self.display.shell, ray.moved(np.linalg.inv(self.to_scene)))):
            self._tool.click(hit)

    def close(self) -> None:
        self._maker.close()
        self.display.close()
        super().close()

    def _open_tool(self) -> None:
        """Anew, so that its controls show the present settings."""
        if self._tool_panel is not None:
            self._tool_panel.remove()
        for name in (TOOL, UPRIGHT_TOOL):
            self.scene.remove_by_name(name)
            self.scene.add_frame(name, show_axes=False)
        kind = TOOLS[self._tool_name.value]
        with self._tool_place, self.gui.add_folder(None) as self._tool_panel:
            self.gui.add_html(paragraph(kind.hint, "color:#555"))
            self._tool = kind(self)

    def _stepping(self, step: Callable[[], None]) -> Callable[[], None]:
        def take() -> None:
            before = self.settings
            step()
            if self.settings != before:
                self._changed()
                self._open_tool()

        return take

    def _start_over(self) -> None:
        self.history.change(self.settings.unedited())

    def _changed(self) -> None:
        self._remake()
        try:
            self._store.save(self.settings)
        except OSError as error:
            self.notify(f"The edits could not be saved: {error}.")

    def _remake(self) -> None:
        self.turned.wxyz = wxyz(self.to_scene[:3, :3])
        self.display.await_solid()
        self._maker.ask(self.settings)

    def _refuse(self, settings: ExportSettings, reason: str) -> None:
        with self.lock:
            if settings != self.settings:
                return
            if self.history.past:
                self.notify(reason)
                self._stepping(self.history.withdraw)()
            else:
                self.display.show_instead(Shell(self.placement.vertices, np.asarray(self.workpiece.mesh.faces)), reason)

    def _export(self) -> None:
        settings, suffix = self.settings, self._suffix.value

        def write() -> None:
            try:
                path = Path(self._store.export(self.workpiece, suffix, settings).file)
                self._exported.content = paragraph(f"Written, with its report: {path}")
                for client in self.server.get_clients().values() if suffix != ".obj" else ():  # an OBJ is four files
                    client.send_file_download(printable(path.name), path.read_bytes())
            except Exception as error:
                self._exported.content = paragraph(explained(error), "color:#c92a2a")
            self._export_button.disabled = False

        self._export_button.disabled, self._exported.content = True, paragraph("Writing…")
        self._maker.later(write)
