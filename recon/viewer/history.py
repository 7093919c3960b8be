"""Undo and redo."""

from dataclasses import dataclass, field

from recon.printing.settings import ExportSettings


@dataclass
class History:
    current: ExportSettings
    past: list[ExportSettings] = field(default_factory=list)
    future: list[ExportSettings] = field(default_factory=list)
    _gesture: object = None

    def change(self, settings: ExportSettings, gesture: object = None) -> None:
        """Changes that follow each other in one gesture, such as a drag, are undone together."""
        if settings == self.current:
            return
        if gesture is None or gesture != self._gesture:
            self.past.append(self.current)
        self.current, self.future, self._gesture = settings, [], gesture

    def undo(self) -> None:
        self._step(self.past, self.future)

    def redo(self) -> None:
        self._step(self.future, self.past)

    def withdraw(self) -> None:
        """Undoes a change that is not to be redone."""
        self._step(self.past, [])

    def _step(self, source: list[ExportSettings], sink: list[ExportSettings]) -> None:
        if source:
            sink.append(self.current)
            self.current, self._gesture = source.pop(), None
