"""The command, with its page in a real browser that is worked by touch."""

import json
import signal
import threading
import time
from _thread import interrupt_main
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from shutil import which

import numpy as np
import pytest
import trimesh

import recon
from recon.experiment.folder import Folder
from recon.printing.upright_box import size_text
from recon.training.trainer import Trainer

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(which("chromium") is None, reason="chromium is not installed")

EXACT = "This is the solid that Export writes."
MIDDLE = (230, 200)  # of the scene, beside the panel
# Drawing without a GPU would take most of the time, so the number of faces in each mesh is noted in its place.
COUNT_FACES = """
window.drawn = [];
for (const draw of ["drawElements", "drawArrays", "drawElementsInstanced", "drawArraysInstanced"])
    WebGL2RenderingContext.prototype[draw] = (_, corners) => drawn.push(corners / 3);
"""
IS_SCENE_CLEAR = """() => {
    const scene = document.querySelector("canvas").getBoundingClientRect();
    const panel = document.querySelector('[style*="position: fixed"][style*="20em"]')?.getBoundingClientRect();
    return panel?.width == 390 && panel.top >= scene.bottom && scene.height > 250;
}"""


class Visitor:
    def __init__(self, page):
        self.page = page

    def sees(self, text):
        self.page.get_by_text(text).first.wait_for()

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).first.tap()
        self.page.get_by_role("option", name=option, exact=True).tap()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).tap()

    def tap(self, x, y):
        self.page.touchscreen.tap(x, y)


@contextmanager
def visiting(address):
    """Fails if the page asks another server for anything, or reports an error."""
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=which("chromium"), args=["--enable-unsafe-swiftshader"])
        page, complaints = browser.new_page(viewport={"width": 800, "height": 400}, has_touch=True), []
        page.set_default_timeout(60_000)
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        own = (address, "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        page.add_init_script(COUNT_FACES)
        page.goto(address)
        page.add_style_tag(content="[class*=mantine-Notification] { pointer-events: none !important }")
        yield Visitor(page)
        assert complaints == []


@pytest.fixture
def with_visitor(tiny, monkeypatch):
    """Runs the command here, and `visit` in another thread, which ends it as SIGTERM would."""

    def run(visit, *arguments):
        def visit_and_stop(address):
            try:
                with visiting(address) as visitor:
                    visit(visitor)
            finally:
                if not has_ended.is_set():
                    interrupt_main(signal.SIGTERM)

        visits, has_ended = [], threading.Event()
        with ThreadPoolExecutor(1) as pool:
            monkeypatch.setattr(
                "recon.viewer.server._announce", lambda address: visits.append(pool.submit(visit_and_stop, address))
            )
            outcome = tiny(*arguments, "--port", 0)
            has_ended.set()
        visits[0].result()
        return outcome

    return run


def until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    raise TimeoutError


def test_edits_are_shown_saved_exported_and_repeated(with_visitor, tiny, tiny_case, run_folder, tmp_path):
    folder, shown = Folder(run_folder), []

    def edit(visitor):
        visitor.sees(EXACT)
        visitor.choose("Tool", "Erase a piece")
        visitor.sees("Click a separate piece")
        visitor.tap(*MIDDLE)
        visitor.sees("leaves no piece")
        visitor.choose("Tool", "Lay flat")
        visitor.sees("Click the side")
        visitor.tap(*MIDDLE)
        visitor.sees("Edits: up")
        visitor.choose("Tool", "Cut")
        visitor.press("Cut here")
        visitor.sees("Edits: cuts, up")
        visitor.press("Undo")
        until(lambda: not folder.saved_edits()["export.cuts"])
        visitor.press("Redo")
        visitor.sees("Edits: cuts, up")
        visitor.choose("Tool", "Size and walls")
        visitor.page.get_by_label("Pedestal").tap()
        visitor.press("Apply")
        visitor.sees("a pedestal 2 mm thick")
        shown.append(visitor.page.get_by_text("high, in mm").inner_text())
        faces = visitor.page.get_by_text("Faces:").inner_text().split()[1].replace(",", "")
        visitor.page.wait_for_function(f"drawn.includes({faces})")
        visitor.choose("Format", ".stl")
        visitor.press("Export")
        visitor.sees("Written, with its report")
        visitor.page.set_viewport_size({"width": 390, "height": 700})
        visitor.page.wait_for_function(IS_SCENE_CLEAR)

    assert with_visitor(edit, run_folder, "--mode", "view").status == 0
    (written,) = (run_folder / "exports").glob("*.stl")
    report = json.loads(written.with_suffix(".stl.json").read_text())
    assert [size_text(report["size_mm"])] == shown and list(report["edits"]) == ["cuts", "up"]
    assert trimesh.load_mesh(written).is_volume
    assert tiny(run_folder, "--mode", "export", "--output", "command.stl").status == 0
    recon.open_run(tiny_case, run_folder).export(tmp_path / "python.stl")
    assert written.read_bytes() == (tmp_path / "command.stl").read_bytes() == (tmp_path / "python.stl").read_bytes()


def test_moving_the_bounds_during_training_trains_again(with_visitor, tmp_path, monkeypatch):
    folder, asked, advance = Folder(tmp_path / "run"), [], Trainer.advance
    # Slow steps leave the processor to the browser.
    monkeypatch.setattr(Trainer, "advance", lambda *arguments: time.sleep(0.5) or advance(*arguments))

    def correct(visitor):
        visitor.sees("Training: step")
        visitor.press("Next")
        visitor.choose("A click", "moves the bounds")
        visitor.sees("Click the object's middle")
        visitor.tap(MIDDLE[0] - 12, MIDDLE[1] + 12)
        asked.append(json.loads(visitor.page.get_by_text("dataset.sphere =").inner_text().partition("=")[2]))
        visitor.press("Train again with these")
        until(lambda: folder.recorded().get("dataset.sphere") and (folder.root / "logs").exists())

    outcome = with_visitor(correct, folder.root, "--view", "--end_iter", 100_000)
    assert outcome.status == 1 and "Training again, with --set dataset.sphere=" in outcome.err
    assert [folder.recorded()["dataset.sphere"]] == asked and list(folder.root.glob("earlier/1/checkpoints/*.pth"))
    earlier = np.array(json.loads((folder.root / "earlier/1/placement.json").read_text())["placement"]["to_world"])
    assert 0.01 < np.linalg.norm(asked[0][:3] - earlier[:3, 3]) / asked[0][3] < 0.3
