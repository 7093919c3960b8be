"""What an export tells its user, in the terminal and as JSON."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from recon.printing.printability import OVERHANG_DEGREES, Printability
from recon.printing.solid import NOTABLY_LOOSE, percent_text
from recon.printing.upright_box import size_text

# Less of the surface than this is the tips of ridges and claws, which every scan has.
_NOTABLE_SHARE = 0.002


@dataclass(frozen=True)
class ExportReport:
    file: str
    sizing: str
    size_mm: list[float]  # the length, width and height of the smallest upright box
    faces: int
    seen_share: float  # of the outer surface, without its base
    world_to_file: list[list[float]]  # takes mesh.ply's coordinates to the file's
    printing: Printability | None  # None in a file for screens
    loose_share: float = 0.0  # of the volume, in pieces that were left out
    edits: dict[str, Any] = field(default_factory=dict)  # the settings that changed the shape or turned it

    @property
    def loose_note(self) -> str:
        return (
            f"Loose pieces with {percent_text(self.loose_share)} of the volume were left out; --mode view shows them, "
            "and a pedestal may join them."
        )

    @property
    def scale(self) -> float:
        """The file's units to one of mesh.ply's."""
        return math.hypot(*self.world_to_file[0][:3])

    @property
    def warnings(self) -> list[str]:
        notes = [] if self.printing is None else printing_warnings(self.printing)
        if self.seen_share < 0.5:
            notes.append("Over half of the surface was not seen, and is plain filling.")
        # What an edit has cut loose matters however small it is.
        if self.loose_share > (0 if self.edits else NOTABLY_LOOSE):
            notes.append(self.loose_note)
        return notes

    def to_json(self) -> str:
        facts = asdict(self)
        printing = facts.pop("printing") or {}
        return json.dumps({**facts, "file": Path(self.file).name, **printing, "warnings": self.warnings}, indent=2)

    @property
    def rows(self) -> dict[str, str]:
        return {
            "Size": f"{size_text(self.size_mm)} ({self.sizing})",
            "Faces": f"{self.faces:,}",
            "Seen": f"{self.seen_share:.0%} of the surface, not counting its base",
            **({"Edits": ", ".join(self.edits)} if self.edits else {}),
            **({} if self.printing is None else printing_rows(self.printing)),
        }

    def to_text(self) -> str:
        lines = [f"  {name:<11}{value}" for name, value in self.rows.items()]
        return "\n".join([self.file, *lines, *(f"  Warning: {note}" for note in self.warnings)])


def printing_rows(facts: Printability) -> dict[str, str]:
    body = "solid" if facts.hollow_mm is None else f"{facts.hollow_mm:g} mm walls, {len(facts.drains_mm)} drain holes"
    stance = f"yes, tilted by up to {facts.tipping_degrees:.0f}°" if facts.stands else "no"
    base = f"a base of {facts.base_cm2:.1f} cm²"
    if facts.pedestal_mm:
        base = f"a pedestal {facts.pedestal_mm:g} mm thick (export.pedestal_mm=0 leaves it out)"
    return {
        "Volume": f"{facts.volume_cm3:.1f} cm³, {body}",
        "Material": f"{facts.material_g:.0f} g, or {facts.filament_m:.1f} m of filament, at 100% infill",
        "Thin walls": f"{facts.thin_share:.1%} of the surface is under {facts.min_wall_mm:g} mm thick",
        "Overhangs": f"{facts.overhang_share:.1%} of the surface leans past {OVERHANG_DEGREES}°",
        "Stands": f"{stance}, on {base}",
    }


def printing_warnings(facts: Printability) -> list[str]:
    notes = []
    if facts.thin_share > _NOTABLE_SHARE:
        remedy = "print larger" if facts.thickened else "print larger, or set export.thicken=true"
        notes.append(f"Some walls are thinner than {facts.min_wall_mm:g} mm: {remedy}.")
    if facts.overhang_share > _NOTABLE_SHARE:
        notes.append(f"Overhangs past {OVERHANG_DEGREES}°: turn on supports in the slicer.")
    if not facts.stands:
        notes.append("It falls over, or nearly: set export.pedestal_mm=2.")
    return notes
