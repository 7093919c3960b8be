"""GLB, and OBJ with its material and two textures."""

import re
import zlib
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path

import numpy as np
import trimesh
from jaxtyping import UInt8
from PIL import Image
from trimesh.exchange.gltf import export_glb
from trimesh.exchange.obj import export_obj
from trimesh.visual.material import PBRMaterial, SimpleMaterial

from recon.exporting.companions import checksum, free_files
from recon.files import atomic_path
from recon.texturing.bake import TexturedMesh


def write_glb(mesh: TexturedMesh, path: Path) -> None:
    colour, normal = Image.fromarray(mesh.colour_map), Image.fromarray(mesh.normal_map)
    material = PBRMaterial(baseColorTexture=colour, normalTexture=normal, metallicFactor=0.0, roughnessFactor=0.8)
    model = _with_material(mesh, material)
    model.vertex_attributes["_TANGENT"] = mesh.tangents.astype(np.float32)

    def name_tangents(tree: dict) -> None:
        # trimesh writes tangents only as an application's own attribute.
        attributes = tree["meshes"][0]["primitives"][0]["attributes"]
        attributes["TANGENT"] = attributes.pop("_TANGENT")

    with atomic_path(path) as temporary:
        temporary.write_bytes(export_glb(trimesh.Scene(model), include_normals=True, tree_postprocessor=name_tangents))


def write_obj(mesh: TexturedMesh, path: Path) -> None:
    """Also writes NAME.mtl, NAME_colour.png and NAME_normal.png. Nothing is replaced until all four are written."""
    name = re.sub(r"[\s#]", "_", path.stem)  # OBJ has no way to quote a file's name
    if name != path.stem:
        name += f"_{zlib.crc32(path.stem.encode()):08x}"  # "a b.obj" must not replace the textures of "a_b.obj"
    endings = (".mtl", "_colour.png", "_normal.png")
    beside = free_files(lambda mark: [path.with_name(f"{name}{mark}{end}") for end in endings], _is_unedited)
    library, colour, normal = (file.name for file in beside)
    text = export_obj(_with_material(mesh, SimpleMaterial(name="surface")), include_normals=True, mtl_name=library)
    material = f"newmtl surface\nKd 1 1 1\nKs 0 0 0\nmap_Kd {colour}\nnorm {normal}\nmap_Bump {normal}\n".encode()
    maps = [_png(mesh.colour_map), _png(mesh.normal_map)]
    with ExitStack() as files:
        for target, content in zip([path, *beside], [text.encode(), _sealed(material, maps), *maps], strict=True):
            files.enter_context(atomic_path(target)).write_bytes(content)


def _png(pixels: UInt8[np.ndarray, "height width 3"]) -> bytes:
    Image.fromarray(pixels).save(content := BytesIO(), "PNG")
    return content.getvalue()


def _sealed(material: bytes, maps: list[bytes]) -> bytes:
    return f"# checksum {checksum(material, *maps)}\n".encode() + material


def _is_unedited(contents: list[bytes]) -> bool:
    library, *maps = contents
    return library == _sealed(library.partition(b"\n")[2], maps)


def _with_material(mesh: TexturedMesh, material: PBRMaterial | SimpleMaterial) -> trimesh.Trimesh:
    visual = trimesh.visual.TextureVisuals(uv=mesh.uvs, material=material)
    return trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_normals=mesh.normals, visual=visual, process=False)
