"""The command line. Nothing heavy is imported here, so that `--help` is instant."""

import argparse
import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import configargparse

from recon.cli.hocon import conf_parser, find_conf, read_assignment

MODES = ("train", "validate_mesh", "validate_image", "interpolate_I_J", "export", "evaluate", "view", "marker_sheet")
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


def _mode(text: str) -> str:
    if text not in set(MODES) - {"interpolate_I_J"} and not re.fullmatch(r"interpolate_\d+_\d+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a mode. Choose from {', '.join(MODES)} (I and J: numbers).")
    return text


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
        config_file_parser_class=conf_parser(("case", "mode", "threads", "device", "gpu", "time_budget")),
        config_file_open_func=lambda name, *_: find_conf(name).open(),
    )
    add = parser.add_argument
    add("--case", nargs="+", help="a folder or video; a name in $RECON_DATA, data/ or public_data/; or demo")
    add("--conf", is_config_file=True, default="pet_peps", help="a HOCON file, or pet_peps, fast, quality, grid_peps")
    add("--mode", type=_mode, default="train", help=", ".join(MODES))
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a conf key; may be repeated")
    add("--base_exp_dir", metavar="FOLDER", help="where the run is kept (default: exp/CASE_NAME/CONF)")
    add("--entries", type=json.loads, default={}, help=argparse.SUPPRESS)

    add = parser.add_argument_group("training").add_argument
    add("--is_continue", action="store_true", help="go on from the newest checkpoint")
    add("--ckpt_name", metavar="FILE", help="use this checkpoint instead of the newest")
    add("--end_iter", type=int, metavar="N", help="training steps (default: by the size of the photos)")
    add("--time_budget", type=_number(float, 1), metavar="SECONDS", help="fit the whole command into this time")
    add("--no_masks", action="store_true", help="ignore masks and alpha channels")
    add("--seed", type=int, metavar="N")
    add("--threads", type=_number(int, 1, 1024), metavar="N", help="(default: every core)")
    add("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto")
    add("--gpu", type=_number(int, 0), metavar="N", help="which CUDA device")

    add = parser.add_argument_group("meshes and images").add_argument
    add("--mesh_resolution", type=int, metavar="N", help="cells along the object's longest side")
    add("--mcube_threshold", type=float, metavar="T", help="mesh the level -T of the distance, as NeuS does")
    add("--image_idx", type=_number(int, 0), default=0, metavar="I", help="the photo that validate_image renders")
    add("--image_resolution", type=_number(int, 1), metavar="N", help="render at 1/N of the photo's size")

    add = parser.add_argument_group("export").add_argument
    add("--output", type=Path, metavar="FILE", help=".stl or .3mf to print, .glb or .obj for screens")
    add("--height_mm", type=float, metavar="H")
    add("--hollow_mm", type=float, metavar="W", help="hollow it, with walls this thick")
    add("--max_faces", type=int, metavar="N")
    return parser


def parse_flags(arguments: list[str] | None) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The flags, and the conf's values by dotted key with the flags' overrides applied."""
    parser = _parser()
    flags = parser.parse_args(arguments)
    if not flags.case and flags.mode != "marker_sheet":
        parser.error("name the photos with --case, or try --case demo")
    entries = {"general.base_exp_dir": f"exp/CASE_NAME/{Path(flags.conf).stem}"} | flags.entries
    entries |= dict(map(read_assignment, flags.set))
    entries |= {key: value for flag, key in _SHORTHANDS.items() if (value := getattr(flags, flag)) is not None}
    return flags, entries | ({"dataset.use_masks": False} if flags.no_masks else {})
