"""Hands exported files to the programs that users open them with, and exits 1 if any finds a fault.

    python -m benchmarks.check_export model.stl print.3mf model.glb

Needs Debian's admesh and prusa-slicer, and `npm install -g gltf-validator`.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import trimesh

from recon.mesh.clean import label_pieces
from recon.mesh.intersections import crossing_faces

_REPAIRS = ("open_edges", "degenerate_facets", "edges_fixed", "facets_removed", "facets_reversed", "backwards_edges")
_VALIDATE = """
require('gltf-validator').validateBytes(new Uint8Array(require('fs').readFileSync(process.argv[1])))
    .then(report => console.log(JSON.stringify(report.issues.messages)))
"""


def read_stl(path: Path) -> trimesh.Trimesh:
    """Welded where its float32 corners are equal, as a slicer does."""
    corners = np.array(trimesh.load_mesh(path, process=False).vertices) + 0.0  # -0.0 has other bytes than 0.0
    _, first, faces = np.unique(corners.view("V24"), return_index=True, return_inverse=True)
    return trimesh.Trimesh(corners[first], faces.reshape(-1, 3), process=False)


def solid_faults(path: Path) -> list[str]:
    mesh = read_stl(path)
    vertices, faces = np.array(mesh.vertices), np.array(mesh.faces)
    # Each vertex of a 2-manifold has one fan: its corners, joined across the edges that they share, are one piece.
    corners = 3 * mesh.face_adjacency[:, :, None] + (
        faces[mesh.face_adjacency][:, :, None] == mesh.face_adjacency_edges[:, None, :, None]
    ).argmax(axis=3)
    fans = label_pieces(corners.transpose(0, 2, 1).reshape(-1, 2)[:, [0, 1, 1]], faces.size)[0]
    found = {
        "not watertight": not mesh.is_watertight,
        "pinched vertices": fans != len(vertices),
        "faces point inward": not mesh.is_winding_consistent or mesh.volume <= 0,
        "several pieces": label_pieces(faces, len(vertices))[0] != 1,
        "faces without area": mesh.area_faces.min() < 1e-10,
        "faces cross": crossing_faces(vertices, faces).any(),
        "no flat base at Z = 0": mesh.bounds[0, 2] < -1e-6 or not (vertices[faces, 2] < 1e-6).all(axis=1).any(),
    }
    return [fault for fault, applies in found.items() if applies]


def admesh_faults(path: Path) -> list[str]:
    statistics = _run("admesh", path).partition("Processing Statistics")[2]
    counts = {key.strip(): int(count) for key, count in re.findall(r"^([A-Za-z ]+):\s+(\d+)", statistics, re.MULTILINE)}
    counts["Further parts"] = counts.pop("Number of parts") - 1
    return [f"admesh: {key} {count}" for key, count in counts.items() if count]


def slicer_faults(path: Path) -> list[str]:
    with TemporaryDirectory() as folder:
        slicer, gcode = ("prusa-slicer", "--datadir", folder), Path(folder) / "print.gcode"
        facts = dict(re.findall(r"^(\w+) =\s+(\S+)", _run(*slicer, "--info", path), re.MULTILINE))
        # The bed is large enough for any scan at true size.
        bed = ("--bed-shape", "0x0,1000x0,1000x1000,0x1000", "--center", "500,500", "--max-print-height", "1000")
        _run(*slicer, *bed, "--export-gcode", "--output", gcode, path)
        top = max(map(float, re.findall(r"^;Z:(\S+)", gcode.read_text(), re.MULTILINE)))
    faults = [f"{key} = {facts[key]}" for key in _REPAIRS if key in facts]
    faults += [
        f"{key} = {facts[key]}" for key, due in (("manifold", "yes"), ("number_of_parts", "1")) if facts[key] != due
    ]
    if abs(top - float(facts["size_z"])) > 1:
        faults.append(f"the last layer is at {top} mm of {facts['size_z']}")
    return [f"prusa-slicer: {fault}" for fault in faults]


def gltf_faults(path: Path) -> list[str]:
    messages = json.loads(_run("node", "-e", _VALIDATE, path, NODE_PATH=str(node_modules())))
    return [f"gltf-validator: {message['message']}" for message in messages if message["severity"] < 2]


def node_modules() -> Path:
    return Path(_run("npm", "root", "-g").strip())


_CHECKS: dict[str, tuple[Callable[[Path], list[str]], ...]] = {
    ".stl": (solid_faults, admesh_faults, slicer_faults),
    ".3mf": (slicer_faults,),
    ".glb": (gltf_faults,),
}


def faults(path: Path) -> list[str]:
    return [fault for check in _CHECKS[path.suffix.lower()] for fault in check(path.resolve())]


def _run(*command: str | Path, **variables: str) -> str:
    environment = os.environ | variables
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, errors="replace").stdout


if __name__ == "__main__":
    results = {name: faults(Path(name)) for name in sys.argv[1:]}
    for name, found in results.items():
        print(f"{name}: {'; '.join(found) or 'no faults'}")
    sys.exit(any(results.values()) if results else __doc__)
