"""A run in progress: what the loop and the finish share."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import trimesh

from recon.capture.capture import Capture
from recon.experiment.cases import Experiment
from recon.experiment.clock import Clock
from recon.experiment.matching import as_trained
from recon.experiment.outputs import write_pictures
from recon.experiment.splits import Split
from recon.model.checkpoint import Checkpoint
from recon.model.meshing import MeshSettings, mesh_of
from recon.model.pictures import Comparison, compare
from recon.monitor.events import Event, Listener, Meshed, Validated
from recon.stereo.photos import GreyPhotos
from recon.training.trainer import Trainer

log = logging.getLogger(__name__)

PREVIEW_RESOLUTION = 96


@dataclass
class RunHistory:
    """What a checkpoint keeps of a run beside its state."""

    curves: dict[int, dict[str, float]] = field(default_factory=dict)  # by step, then by tag
    seconds: dict[str, float] = field(default_factory=dict)  # by stage, in earlier commands
    rollbacks: int = 0
    warnings: list[str] = field(default_factory=list)  # of earlier commands


@contextmanager
def dispensable(what: str) -> Iterator[None]:
    """A full disk must not end training: there may be room again by its end."""
    try:
        yield
    except OSError as error:
        log.warning("%s could not be written (%s). Going on; please make room.", what, error)


@dataclass
class Session:
    experiment: Experiment
    split: Split
    photos: GreyPhotos  # those that are trained on, ready for comparing patches
    trainer: Trainer
    clock: Clock
    history: RunHistory
    listeners: Sequence[Listener] = ()
    heard: Sequence[str] = ()  # grows by this command's warnings

    @property
    def capture(self) -> Capture:
        """The photos that are trained on."""
        return self.split.training

    def seconds(self) -> dict[str, float]:
        """By stage, over all the commands that the run took."""
        return dict(Counter(self.history.seconds) + Counter(self.clock.seconds()))

    def warnings(self) -> list[str]:
        """Of all the commands that the run took, each once."""
        return list(dict.fromkeys([*self.history.warnings, *self.heard]))

    def emit(self, event: Event) -> None:
        with self.clock.stage("monitor"):
            for listener in self.listeners:
                listener(event)

    def save(self) -> bool:
        """Whether the checkpoint could be written."""
        with self.clock.stage("save"), dispensable("A checkpoint"):
            history = asdict(self.history) | {"seconds": self.seconds(), "warnings": self.warnings()}
            self.experiment.folder.save(Checkpoint(self.trainer.model, self.trainer.state_dict(), history))
            return True
        return False

    def compare(self, views: Sequence[int], reduction: int) -> dict[int, Comparison]:
        """Renders training photos' views, and saves the pictures."""
        model = self.trainer.model
        capture = as_trained(self.capture, model)
        comparisons = {view: compare(model, capture, view, reduction) for view in views}
        for view, comparison in comparisons.items():
            self._write(self.split.numbers[view], comparison)
        return comparisons

    def validate(self, reduction: int | None = None, rendered: Mapping[int, Comparison] | None = None) -> None:
        """Shows the validation view to the listeners. It may be among the training views that are `rendered`."""
        split, model = self.split, self.trainer.model
        reduction = reduction or self.trainer.settings.validate_resolution_level
        if split.validation_number in split.numbers:
            view = split.numbers.index(split.validation_number)
            comparison = (rendered or {}).get(view) or self.compare([view], reduction)[view]
        else:
            self._write(split.validation_number, comparison := compare(model, split.validation, 0, reduction))
        self.emit(Validated(self.trainer.step, comparison, model))

    def _write(self, number: int | None, comparison: Comparison) -> None:
        with dispensable("A validation image"):
            write_pictures(self.experiment.folder, self.trainer.step, number, comparison)

    def preview(self) -> trimesh.Trimesh:
        """A coarse mesh, which is shown to the listeners."""
        model = self.trainer.model
        mesh = mesh_of(
            model, MeshSettings(min(PREVIEW_RESOLUTION, self.experiment.settings.mesh.resolution_for(model)))
        )
        self.emit(Meshed(self.trainer.step, mesh, self.capture))
        return mesh
