"""Imports run one way."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import only from those before it.
LAYERS = """
    errors files memory extensions geometry kernels encoding capture placing finding posing loading fields rendering
    mesh printing texturing exporting metrics scenes stereo model training fitting monitor viewer config devices
    experiment api __init__ cli __main__
""".split()  # noqa: SIM905


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def graph():
    """The package's modules that each of its modules imports."""
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "recon").rglob("*.py")}

    def module_of(name):
        return next(found for found in (name, name.rpartition(".")[0], "recon.__init__") if found in paths)

    return {
        module: {module_of(name) for name in imports_of(path) if name.startswith("recon.")}
        for module, path in paths.items()
    }


def layer(module):
    return LAYERS.index(module.split(".")[1])


def test_no_module_imports_from_a_later_layer(graph):
    assert [(module, other) for module in graph for other in graph[module] if layer(other) > layer(module)] == []


def imported_by(code):
    listing = subprocess.check_output([sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"], cwd=ROOT)
    return set(listing.decode().split())


def test_the_help_waits_for_no_heavy_library():
    assert not imported_by("import recon.cli.main") & {"torch", "numba", "cv2"}


def test_the_main_job_needs_no_extra_and_keeps_pycolmap_out():
    assert not imported_by("import recon.api, recon.cli.cases") & {
        "open3d",
        "xatlas",
        "tinycudann",
        "viser",
        "pycolmap",
    }
