"""Every setting of a run, as the sections of a conf."""

import difflib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from recon.capture.settings import CaptureSettings
from recon.errors import InputError
from recon.mesh.settings import ExportSettings
from recon.metrics.settings import EvaluationSettings
from recon.training.meshing import MeshSettings
from recon.training.model import ModelSettings
from recon.training.settings import TrainSettings


@dataclass(frozen=True)
class GeneralSettings:
    base_exp_dir: str = "exp/CASE_NAME/pet_peps"  # the run's folder; the command puts the conf's name last


@dataclass(frozen=True)
class DatasetSettings(CaptureSettings):
    data_dir: str = ""  # where the case is, with CASE_NAME for its name; the usual places are tried after it


@dataclass(frozen=True)
class Settings:
    general: GeneralSettings = field(default_factory=GeneralSettings)
    dataset: DatasetSettings = field(default_factory=DatasetSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    mesh: MeshSettings = field(default_factory=MeshSettings)
    export: ExportSettings = field(default_factory=ExportSettings)
    evaluate: EvaluationSettings = field(default_factory=EvaluationSettings)


def entries_of(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    for name in (part.name for part in fields(settings)):
        value = getattr(settings, name)
        yield from entries_of(value, f"{prefix}{name}.") if is_dataclass(value) else [(prefix + name, value)]


def conf_text(settings: Settings) -> str:
    """A conf that gives these settings."""
    return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in entries_of(settings))


def settings_from(entries: Mapping[str, Any]) -> Settings:
    """The defaults, with values replaced by dotted key. Text is converted to the key's type."""
    known = dict(entries_of(Settings()))
    tree: dict[str, Any] = {}
    for key, value in entries.items():
        if key not in known:
            raise InputError(f"{key} is not a setting. Did you mean {_nearest(key, list(known))}?")
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    try:
        return TypeAdapter(Settings).validate_python(tree)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        raise InputError(f"{key} is {entries.get(key)!r}. {first['msg']}.") from error


def _nearest(key: str, known: list[str]) -> str:
    def likeness(other: str) -> float:
        pairs = (key, other), (key.rpartition(".")[2], other.rpartition(".")[2])
        return sum(difflib.SequenceMatcher(None, one.lower(), two).ratio() for one, two in pairs)

    return max(known, key=likeness)
