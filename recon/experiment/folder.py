"""The experiment folder: where each file goes, and who may write to it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from recon.errors import InputError
from recon.files import partial_files
from recon.training.checkpoint import Checkpoint, DamagedCheckpointError, load_checkpoint, save_checkpoint

log = logging.getLogger(__name__)

_RESULT_FILES = ("mesh.ply", "print.3mf", "print.json", "summary.json", "report.html", "evaluation.json", "errors.ply")
_RESULT_FOLDERS = ("checkpoints", "meshes", "previews", "validations_fine", "normals", "render", "recording", "logs")
_KEPT_CHECKPOINTS = 2


@dataclass(frozen=True)
class Folder:
    root: Path

    @property
    def mesh(self) -> Path:
        return self.root / "mesh.ply"

    @property
    def conf(self) -> Path:
        return self.root / "recording" / "config.conf"

    def numbered_mesh(self, step: int, preview: bool = False) -> Path:
        return self.root / ("previews" if preview else "meshes") / f"{step:08d}.ply"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other runs out. The system releases the lock when a process dies."""
        lock = FileLock(self.root / ".lock", timeout=0)
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise InputError(f"Another run is using {self.root}. Wait, or choose another --base_exp_dir.") from error
        except OSError as error:
            raise InputError(f"{self.root} cannot be written: {error}. Choose another --base_exp_dir.") from error
        try:
            for name in (".", *_RESULT_FOLDERS):
                for left_by_a_killed_run in partial_files(self.root / name):
                    left_by_a_killed_run.unlink()
            yield
        finally:
            lock.release()

    def set_aside_results(self) -> None:
        """Moves what an earlier run left to earlier/N."""
        results = [path for name in _RESULT_FILES + _RESULT_FOLDERS if (path := self.root / name).exists()]
        if not results:
            return
        taken = [int(path.name) for path in (self.root / "earlier").glob("*") if path.name.isdecimal()]
        target = self.root / "earlier" / str(max(taken, default=0) + 1)
        target.mkdir(parents=True)
        for path in results:
            path.rename(target / path.name)
        log.info("The earlier run's results are now in %s.", target)

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        found = [path for path in (self.root / "checkpoints").glob("ckpt_*.pth") if path.stem[5:].isdecimal()]
        return sorted(found, key=lambda path: int(path.stem[5:]), reverse=True)

    def save(self, checkpoint: Checkpoint) -> None:
        """Keeps it and the one before. Later ones, which a run continued from an older step finds, are left alone."""
        path = self.root / "checkpoints" / f"ckpt_{checkpoint.training['step']:06d}.pth"
        save_checkpoint(checkpoint, path)
        stored = self.checkpoints()
        for old in stored[stored.index(path) + _KEPT_CHECKPOINTS :]:
            old.unlink()

    def load(self, device: torch.device | str = "cpu", name: str | None = None) -> Checkpoint:
        """The named checkpoint, or else the newest that is whole."""
        if name is not None:
            path = self.root / "checkpoints" / name
            if not path.is_file() and not Path(name).is_file():
                stored = ", ".join(path.name for path in self.checkpoints()) or "none"
                raise InputError(f"{path} does not exist. The checkpoints there: {stored}.")
            return load_checkpoint(path if path.is_file() else Path(name), device)
        for path in self.checkpoints():
            try:
                return load_checkpoint(path, device)
            except DamagedCheckpointError as error:
                log.warning("%s", error)
        raise InputError(
            f"{self.root} holds no usable checkpoint. Train first, or give the run's --conf or --base_exp_dir."
        )
