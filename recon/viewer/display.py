"""The solid on its bed, in the chosen colours, and its report."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import viser

from recon.mesh.triangles import Shell, bounds
from recon.printing.solid import percent_text
from recon.printing.upright_box import size_text
from recon.viewer.bench import OBJECT, Bench
from recon.viewer.drawing import GREY, RED, coloured_glb
from recon.viewer.maker import Made
from recon.viewer.page import paragraph
from recon.viewer.paints import PAINTS

_WORKING = "A coarse draft. The exact solid follows…"
_EXACT = "This is the solid that Export writes."


class Display:
    def __init__(self, bench: Bench, headline: viser.GuiHtmlHandle) -> None:
        self._bench, self._headline = bench, headline
        self._paint = bench.watch(bench.gui.add_dropdown("Colours", list(PAINTS)), self._repaint)
        self._key = bench.gui.add_html("")
        self._painting = ThreadPoolExecutor(1)
        self.made: Made | None = None
        self.shell: Shell | None = None  # all that is drawn, in the placement's frame

    def add_report(self) -> None:
        self._report = self._bench.gui.add_html("")

    def await_solid(self) -> None:
        self._write(self.made, "Working…")

    def show(self, made: Made, is_repaint: bool = False) -> None:
        """Unless a later one has been shown meanwhile."""
        bench, paint, layout = self._bench, self._paint.value, made.layout
        # Another size leaves the shape as it is, and the fine one is better to look at than its draft.
        is_same = self.made is not None and made.settings.edits == self.made.settings.edits
        if is_same and made.report is None and not is_repaint:
            glb = None
        else:
            unturned = bench.placement.from_world @ np.linalg.inv(layout.solid.placement.from_world)
            shell, dropped = layout.shell.moved(unturned), layout.solid.dropped.moved(unturned)
            glb = coloured_glb(shell, PAINTS[paint].colours(layout))
        with bench.lock:
            if self.made is not None and made.rank < self.made.rank:
                return
            self.made, is_exact = made, made.report is not None and made.settings == bench.settings
            if glb is not None:
                self._draw(glb, shell, dropped)
                self._draw_bed(made)
            self._write(made, _EXACT if is_exact else _WORKING)
            bench.server.flush()
            if paint != self._paint.value:
                self._repaint(self._paint.value)

    def show_instead(self, mesh: Shell, reason: str) -> None:
        """Where no solid can be made."""
        self.made, nothing = None, mesh.among(np.zeros(len(mesh.vertices), bool))
        self._draw(coloured_glb(mesh, np.full(mesh.vertices.shape, GREY)), mesh, nothing)
        self._write(None, f"This is mesh.ply, as no solid can be made. {reason}")

    def close(self) -> None:
        self._painting.shutdown(cancel_futures=True)

    def _repaint(self, paint: str) -> None:
        self._key.content = paragraph(PAINTS[paint].key) if PAINTS[paint].key else ""
        if self.made is not None:
            self._painting.submit(self.show, self.made, is_repaint=True)

    def _draw(self, glb: bytes, shell: Shell, dropped: Shell) -> None:
        scene, self.shell = self._bench.scene, shell.joined(dropped)
        scene.add_glb(f"{OBJECT}/solid", glb)
        scene.remove_by_name(f"{OBJECT}/dropped")
        if len(dropped.faces):
            scene.add_mesh_simple(f"{OBJECT}/dropped", *dropped, color=RED, opacity=0.5)

    def _draw_bed(self, made: Made) -> None:
        """Its squares are 10 mm wide, or 100 mm and so on under a large model."""
        bench, (lower, upper) = self._bench, bounds(made.layout.shell.vertices)
        millimetres = float(np.linalg.norm(made.layout.to_bed[:3, 0]))
        cell = 10 ** max(1, np.floor(np.log10(millimetres * bench.size / 4))) / millimetres
        place = np.r_[(lower + upper)[:2] / 2, lower[2] - 0.002 * bench.size] - bench.placement.middle
        side = 2 * bench.size
        bench.scene.add_grid("/edit/bed", side, side, cell_size=cell, section_size=10 * cell, position=place)

    def _write(self, made: Made | None, state: str) -> None:
        lines = [paragraph(state, "color:#555")]
        if made is not None:
            solid = made.layout.solid
            lines.insert(0, paragraph(size_text(made.layout.size_mm), "font-weight:600;font-size:.95em"))
            lines.insert(1, paragraph(f"At {solid.sizing.description}." + _how_to_scale(made)))
            if len(solid.dropped.faces):
                share = f"{percent_text(solid.loose_share)} of the volume"
                lines.append(paragraph(f"The red pieces ({share}) are loose, and are left out.", "color:#c92a2a"))
        self._headline.content = "".join(lines)
        report = made.report if made is not None and state == _EXACT else None
        rows = [f"{name}: {value}" for name, value in report.rows.items() if name != "Size"] if report else []
        notes = [note for note in report.warnings if note != report.loose_note] if report else []
        self._report.content = "".join([*map(paragraph, rows), *(paragraph(note, "color:#b45309") for note in notes)])


def _how_to_scale(made: Made) -> str:
    sizing, settings = made.layout.solid.sizing, made.settings
    return " The tool Measure gives it." * (sizing.height_mm is not None and settings.height_mm is None)
