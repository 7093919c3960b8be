"""A scene and a conf that take two seconds, for checks of everything but quality."""

from dataclasses import replace
from pathlib import Path

from recon.scenes.catalogue import SCENES
from recon.scenes.scene import Material
from recon.scenes.write import write_scene

SCENE = replace(
    SCENES["turned_over"],
    motion="orbit",
    views=12,
    size=(160, 120),
    resolution=64,
    material=Material(grain=0.3, grain_mm=3, gloss=0.05),
)
CONF = Path(__file__).with_name("tiny.conf")


def write_case(folder: Path) -> Path:
    write_scene(SCENE, folder)
    return folder
