"""The tool for the model's size and walls."""

from typing import Any

from recon.printing.solid import PEDESTAL_MM
from recon.viewer.bench import Bench
from recon.viewer.tools import Tool

_TRUE = "True size"
_KEYS = {"Height, mm": "height_mm", "Longest side, mm": "length_mm", "Times true size": "scale"}


class SizeAndWalls(Tool):
    hint = "The size to print at, how thick the walls are, and a plate to stand on."

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        settings, gui = bench.settings, bench.gui
        kind = next((kind for kind, key in _KEYS.items() if getattr(settings, key)), _TRUE)
        self._kind = bench.watch(gui.add_dropdown("Size by", [_TRUE, *_KEYS], initial_value=kind), self._choose)
        self._value: Any = gui.add_number("Value", 100.0, step=0.01)
        self._thicken = gui.add_checkbox("Thicken", settings.thicken, hint=f"walls under {settings.min_wall_mm:g} mm")
        self._hollow = gui.add_number("Hollow, mm", float(settings.hollow_mm or 0), step=0.1, hint="0 is solid")
        self._pedestal = gui.add_checkbox("Pedestal", bool(settings.pedestal_mm), hint="joins the pieces on the bed")
        # A number is sent digit by digit, so it counts only once it is confirmed.
        bench.add_button("Apply", self._apply)
        self._choose(kind)

    def _choose(self, kind: str) -> None:
        self._value.visible = kind != _TRUE
        if key := _KEYS.get(kind):
            self._value.value = float(getattr(self.bench.settings, key) or (1 if key == "scale" else 100))

    def _apply(self) -> None:
        sizes = {key: float(self._value.value) if kind == self._kind.value else None for kind, key in _KEYS.items()}
        pedestal_mm, hollow_mm = self.bench.settings.pedestal_mm, float(self._hollow.value) or None
        if self._pedestal.value != bool(pedestal_mm):
            pedestal_mm = PEDESTAL_MM if self._pedestal.value else None
        self.bench.change(**sizes, thicken=self._thicken.value, hollow_mm=hollow_mm, pedestal_mm=pedestal_mm)
