"""The command line. Nothing heavy is imported here, so that `--help` is instant."""

import argparse
import json
import logging
import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import configargparse

from recon import __version__
from recon.config.confs import (
    CONF_FLAGS,
    DATA_PARTS,
    DEFAULT_CONF,
    DEVICES,
    comma_advice,
    find_conf,
    read_assignment,
    read_conf,
)

log = logging.getLogger(__name__)

MODES = (
    "train",
    "validate_mesh",
    "validate_image",
    "interpolate_I_J",
    "export",
    "evaluate",
    "compare",
    "view",
    "fit",
    "marker_sheet",
)
# Flags that are short for a conf key.
_SHORTHANDS = {
    "base_exp_dir": "general.base_exp_dir",
    "end_iter": "train.end_iter",
    "seed": "train.seed",
    "mesh_resolution": "mesh.resolution",
    "mcube_threshold": "mesh.threshold",
    "height_mm": "export.height_mm",
    "hollow_mm": "export.hollow_mm",
    "max_faces": "export.max_faces",
}
_RENDERING = ("validate_image", "interpolate")
# Flags that a user could take to work in more modes than they do.
_MODES_OF = {
    "--ckpt_name": ("train", "validate_mesh", *_RENDERING),
    "--is_continue": ("train", "validate_mesh", *_RENDERING, "export", "evaluate", "view"),  # NeuS's users add it
    "--time_budget": ("train", "fit"),
    "--end_iter": ("train", "fit"),
    "--seed": ("train", "fit"),
    "--mesh_resolution": ("train", "validate_mesh"),
    "--mcube_threshold": ("train", "validate_mesh"),
    "--runs": ("compare",),
    "--image_idx": ("validate_image",),
    "--image_resolution": (*_RENDERING, "export"),
    "--write": ("export",),
    "--height_mm": ("train", "export", "view"),
    "--hollow_mm": ("train", "export", "view"),
    "--max_faces": ("train", "export", "view"),
    "--port": ("train", "view"),
}


class _HoconParser(configargparse.ConfigFileParser):
    """Hands over a conf's flags, and its sections as JSON in `entries`."""

    def get_syntax_description(self) -> str:
        return "Confs are HOCON."

    def parse(self, stream: IO[str]) -> dict[str, Any]:
        entries = read_conf(Path(stream.name))
        given = {flag: value for flag in CONF_FLAGS if (value := entries.pop(flag, None)) is not None}
        texts = {
            flag: list(map(str, value)) if isinstance(value, list) else str(value) for flag, value in given.items()
        }
        return {**texts, "entries": json.dumps(entries, default=str)}


def _mode(text: str) -> str:
    if text not in set(MODES) - {"interpolate_I_J"} and not re.fullmatch(r"interpolate_\d+_\d+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a mode. Choose from {', '.join(MODES)} (I and J: numbers).")
    return text


def _real(text: str) -> float:
    try:
        return float(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(comma_advice(text) or f"'{text}' is not a number") from error


def _number(kind: Callable[[str], float], least: float, most: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not (least <= value <= most and math.isfinite(value)):
            raise argparse.ArgumentTypeError(f"give {least} or more" + f", up to {most}" * (most < math.inf))
        return value

    return number


def _parser() -> configargparse.ArgumentParser:
    parser = configargparse.ArgumentParser(
        prog="recon",
        description="Photos of an object to an accurate, printable mesh.",
        epilog="Exit status: 0 done, 2 bad input or settings, 1 anything else.",
        allow_abbrev=False,
        add_config_file_help=False,
        config_file_parser_class=_HoconParser,
        config_file_open_func=lambda name, *_: find_conf(name).open(),
    )
    add = parser.add_argument
    add(
        "--case",
        nargs="+",
        help="one or more of: a folder or video; a name in $RECON_DATA, data/ or public_data/; or demo",
    )
    add("--conf", is_config_file=True, default=DEFAULT_CONF, help="a HOCON file, or pet_peps, fast, quality, grid_peps")
    add("--mode", type=_mode, default="train", help=", ".join(MODES))
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a conf key; may be repeated")
    add("--input", nargs="+", metavar="PATH", help="images, folders of textures or meshes to fit; a mesh to export")
    add("--base_exp_dir", metavar="FOLDER", help="where the run is kept (default: exp/CASE_NAME/CONF)")
    add("--runs", nargs="+", type=Path, metavar="FOLDER", help="for compare: runs, or folders of them (default: exp)")
    add("--version", action="version", version=f"recon {__version__}")
    add("--entries", type=json.loads, default={}, help=argparse.SUPPRESS)

    add = parser.add_argument_group("training").add_argument
    add("--is_continue", action="store_true", help="go on from the newest checkpoint")
    add("--ckpt_name", metavar="FILE", help="use this checkpoint instead of the newest")
    add("--end_iter", type=int, metavar="N", help="training steps (default: by the size of the photos)")
    add("--time_budget", type=_number(_real, 1), metavar="SECONDS", help="fit the whole command into this time")
    add("--no_masks", action="store_true", help="ignore masks and alpha channels")
    add("--seed", type=int, metavar="N")
    add("--threads", type=_number(int, 1, 1024), metavar="N", help="(default: every core)")
    add("--device", choices=DEVICES, default="auto")
    add("--gpu", type=_number(int, 0), metavar="N", help="which CUDA device")
    add("--tinycudann", action="store_true", help="read the encoders' tables through tinycudann")

    add = parser.add_argument_group("meshes and images").add_argument
    add("--mesh_resolution", type=int, metavar="N", help="cells along the object's longest side")
    add("--mcube_threshold", type=_real, metavar="T", help="mesh the level -T of the distance, as NeuS does")
    add("--image_idx", type=_number(int, 0), default=0, metavar="I", help="the photo that validate_image renders")
    add("--image_resolution", type=_number(int, 1), metavar="N", help="render at 1/N of the photo's size")

    add = parser.add_argument_group("the page in the browser").add_argument
    add("--view", action="store_true", help="watch the training, correct its object or bounds, then edit the solid")
    add("--port", type=_number(int, 0, 65000), metavar="N", help="(default: the first free one from 8080)")

    add = parser.add_argument_group("export").add_argument
    add("--output", type=Path, metavar="FILE", help=".stl or .3mf to print, .glb or .obj for screens")
    add("--write", nargs="+", choices=DATA_PARTS, help="cameras, maps or points instead, into the folder --output")
    add("--height_mm", type=_real, metavar="H")
    add("--hollow_mm", type=_real, metavar="W", help="hollow it, with walls this thick")
    add("--max_faces", type=int, metavar="N")
    return parser


def parse_flags(arguments: list[str]) -> argparse.Namespace:
    """The flags, with the conf's values in `entries` and those that flags set in `overrides`, both by dotted key."""
    parser = _parser()
    flags = parser.parse_args(arguments)
    if flags.mode == "export" and len(flags.input or ()) > 1:
        parser.error("--mode export takes one mesh as --input")
    if flags.mode != "export" and (flags.mode == "fit") != bool(flags.input):
        parser.error(
            "--mode fit and --input go together, or --input names a mesh to export; photos are named with --case"
        )
    flags.case = flags.input if flags.mode == "fit" else flags.case
    if not flags.case and flags.mode not in ("marker_sheet", "compare"):
        parser.error("name the photos with --case, or try --case demo")
    if flags.mode == "export" and flags.write and (flags.output is None or flags.input):
        parser.error("--write needs --output, which names a folder, and takes no --input")
    if flags.view and flags.mode != "train":
        parser.error("--view is for training; --mode view shows a finished run")
    if (flags.view or flags.mode == "view") and len(flags.case) > 1:
        parser.error("the page shows one case at a time")
    if flags.mode == "export" and flags.output is None:
        parser.error("--mode export needs --output, such as model.stl, model.3mf, model.glb or model.obj")
    if flags.mode == "compare" and (flags.case or flags.base_exp_dir):
        parser.error("--mode compare finds its runs by their folders: give --runs exp/vase, or several")
    if flags.mode == "compare" and flags.output is not None and flags.output.suffix.lower() != ".csv":
        parser.error("--mode compare writes its table as CSV: give an --output such as runs.csv")
    if flags.mode not in ("export", "marker_sheet", "compare") and flags.output is not None:
        parser.error("--output is for --mode export, after training; --base_exp_dir names the run's folder")
    for flag in (word.partition("=")[0] for word in arguments):
        if flag in _MODES_OF and not flags.mode.startswith(_MODES_OF[flag]):
            log.warning("%s has no effect on --mode %s.", flag, flags.mode)
    flags.overrides = dict(map(read_assignment, flags.set))
    flags.overrides |= {key: value for flag, key in _SHORTHANDS.items() if (value := getattr(flags, flag)) is not None}
    flags.overrides |= {"dataset.use_masks": False} if flags.no_masks else {}
    return flags


def command_line(arguments: list[str]) -> str:
    """The command with these arguments, as the user's shell takes it."""
    program = ["python", sys.argv[0]] if Path(sys.argv[0]).name == "exp_runner.py" else ["recon"]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([*program, *arguments])
