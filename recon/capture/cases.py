"""From what the user typed after `--case` to a path."""

import os
from pathlib import Path

from recon.errors import InputError

DTU_LINK = "https://www.dropbox.com/sh/w0y8bbdmxzik3uk/AAAaZffBiJevxQzRskoOYcyja?dl=0"
LAYOUT = (
    "A case is a folder of photos or a video. In NeuS's layout it holds image/, cameras_sphere.npz and, optionally,"
    " mask/; data/README.md lists the other layouts."
)


def is_name(case: str) -> bool:
    return Path(case).expanduser().name == case and case not in ("", "..")


def find_case(name_or_path: str) -> Path:
    """A name is looked up in $RECON_DATA, data/ and public_data/, and then taken as a path."""
    given = Path(name_or_path).expanduser()
    roots = [Path(root).expanduser() for root in (os.environ.get("RECON_DATA"), "data", "public_data") if root]
    places = [root / given for root in roots]
    places = list(dict.fromkeys([*places, given] if is_name(name_or_path) else [given, *places]))
    for place in places:
        if place.exists():
            return place
    looked = "".join(f"  {place.absolute()}\n" for place in places)
    raise InputError(
        f"The case '{name_or_path}' was not found. Looked for:\n{looked}"
        f"Give its path, or set RECON_DATA to the folder that holds it. {LAYOUT}\n"
        f"NeuS's DTU cases are published at {DTU_LINK}"
    )
