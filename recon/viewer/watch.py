"""The page on which a run is watched as it trains, and its object and bounds are corrected."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import viser
from scipy.linalg import block_diag
from trimesh import transform_points

from recon.capture.capture import Capture
from recon.capture.views import View
from recon.mesh.ply import vertex_colours
from recon.mesh.triangles import Shell
from recon.monitor.events import Event, Measured, Meshed
from recon.printing.placement import upright_axes
from recon.viewer.drawing import BLUE, ORANGE, RED, add_lines, coloured_glb, great_circles
from recon.viewer.page import Page, Ray, paragraph, printable, rounded, wxyz
from recon.viewer.photos import Backdrop, thumbnail

_ALL = "All cameras"
_OPEN, _PICK, _MOVE = "opens a photo", "picks the object", "moves the bounds"
_HINTS = {
    _OPEN: "Click a camera to look through it. The green line is the object's outline.",
    _PICK: "In a photo, click well inside the object that is meant.",
    _MOVE: "Click the object's middle in two photos taken from different sides, or drag the arrows.",
}
_MOST_CAMERAS = 150  # that are drawn
_SCENE = "/watch/capture"  # its children are in the unit sphere's frame


class Watch(Page):
    """A listener. `retrain` is called with the `dataset` settings that the user asks for."""

    def __init__(self, server: viser.ViserServer, retrain: Callable[[dict[str, Any]], None]) -> None:
        super().__init__(server, "/watch")
        self._retrain = retrain
        self._controls: viser.GuiFolderHandle | None = None
        self._backdrop: Backdrop | None = None
        self._pick: dict[str, Any] = {}
        self.capture: Capture | None = None
        with self.panel:
            self._state = self.gui.add_html("")
            self._bar: Any = self.gui.add_progress_bar(0.0)

    @property
    def is_ready(self) -> bool:
        """Whether it shows photos, and takes clicks."""
        return self._controls is not None and self._controls.visible

    def frame_cameras(self) -> None:
        self._open_photo(_ALL)

    def say(self, text: str) -> None:
        self._state.content = paragraph(text, "font-weight:600")

    def __call__(self, event: Event) -> None:
        match event:
            case Measured(step=step, done=done):
                self.say(f"Training: step {step}." if done < 1 else "Making the mesh and the report.")
                self._bar.value = 100.0 * done
            case Meshed(mesh=mesh, capture=capture) if (colours := vertex_colours(mesh)) is not None:
                shell = Shell(transform_points(mesh.vertices, np.linalg.inv(capture.to_world)), np.asarray(mesh.faces))
                self.scene.add_glb(f"{_SCENE}/growing/mesh", coloured_glb(shell, colours))

    def load(self, capture: Capture, views: Sequence[View]) -> None:
        """`views` are the capture's photos, in its order."""
        with self.lock:
            self.capture, self._views, self._backdrop, self._pick = capture, views, None, {}
            up = -capture.cameras.rotations[0, 1] if capture.up is None else capture.up
            self._upright = upright_axes(up, capture.cameras.centres[0])
            self.scene.remove_by_name(_SCENE)
            self.scene.add_frame(_SCENE, show_axes=False, wxyz=wxyz(self._upright))
            self._growing = self.scene.add_frame(f"{_SCENE}/growing", show_axes=False)
            self._bounds = self.scene.add_transform_controls(f"{_SCENE}/bounds", 0.5, disable_rotations=True)
            self._bounds.on_update(self.handler(lambda _: self._draw_bounds()))
            self._add_cameras(capture)
            self._add_controls(capture)
            self._choose_click(_OPEN)
            self._open_photo(_ALL)
            self._bar.value = 0.0

    def _add_cameras(self, capture: Capture) -> None:
        cameras, self._cameras = capture.cameras, self.scene.add_frame(f"{_SCENE}/cameras", show_axes=False)
        for index in cameras.spread_views(_MOST_CAMERAS):
            width, height = cameras.sizes[index]
            self.scene.add_camera_frustum(
                f"{_SCENE}/cameras/{index}",
                2 * np.arctan(height / 2 / cameras.intrinsics[index, 1, 1]),
                width / height,
                scale=0.08 * float(np.linalg.norm(cameras.centres, axis=1).mean()),
                thickness=1.5,
                thickness_units="screen",
                color=ORANGE,
                image=thumbnail(capture, index),
                wxyz=wxyz(cameras.rotations[index].T),
                position=cameras.centres[index],
            )

    def _add_controls(self, capture: Capture) -> None:
        if self._controls is not None:
            self._controls.remove()
        gui, can_pick = self.gui, capture.masks is None or capture.masks_found
        self._names = [_ALL, *(f"{number}: {printable(name)}" for number, name in enumerate(capture.names))]
        with self.panel, gui.add_folder(None) as self._controls:
            self._photo = self.watch(gui.add_dropdown("Show", self._names), self._open_photo)
            steps = {"Previous": lambda: self._step(-1), "All": lambda: self._open_photo(_ALL)}
            self.add_buttons("Photo", steps | {"Next": lambda: self._step(1)})
            self.watch(gui.add_checkbox("Mesh", True), lambda on: setattr(self._growing, "visible", on))
            clicks = [_OPEN, *[_PICK] * can_pick, _MOVE]
            self._click = self.watch(gui.add_dropdown("A click", clicks), self._choose_click)
            self._hint = gui.add_html("")
            self._radius = self.watch(
                gui.add_slider("Bounds' size", 0.2, 3.0, 0.05, 1.0), lambda _: self._draw_bounds()
            )
            self._changes = gui.add_html("")
            self._confirm = self.add_button("Train again with these", self._confirmed)
            self._discard = self.add_button("Discard", self._discarded, color="gray")

    def _choose_click(self, meaning: str) -> None:
        self._hint.content, self._bounds.visible = paragraph(_HINTS[meaning], "color:#555"), meaning == _MOVE
        self._draw_bounds()

    def _step(self, by: int) -> None:
        self._open_photo(self._names[(self._names.index(self._photo.value) + by) % len(self._names)])

    def _open_photo(self, name: str) -> None:
        assert self.capture is not None
        self._photo.value, self._cameras.visible, index = name, name == _ALL, self._names.index(name) - 1
        self.scene.remove_by_name(f"{_SCENE}/photo")
        if name == _ALL:
            self._backdrop, centres = None, self.capture.cameras.centres @ self._upright.T
            middle, reach = centres.mean(axis=0) / 2, np.linalg.norm(centres, axis=1).mean()
            self.look(middle + reach * np.array([0.8, -2.6, 1.3]), middle, np.array([0, 0, 1]))
            return
        self._backdrop = photo = Backdrop.of(self.capture, index, self._views[index])
        pose: dict[str, Any] = {"wxyz": wxyz(photo.rotation.T), "position": photo.middle}
        self.scene.add_image(f"{_SCENE}/photo", photo.image(), *photo.sides, format="jpeg", **pose)
        # It orbits about the point that is level with the bounds' centre.
        at = Ray(photo.eye, photo.rotation[2]).nearest(np.zeros(3))
        eye, at, up = np.array([photo.eye, at, -photo.rotation[1]]) @ self._upright.T
        self.look(eye, at, up, (photo.sides / photo.depth).tolist())

    def click(self, ray: Ray) -> None:
        if self.capture is None or not self.is_ready:
            return
        ray, centres = ray.moved(block_diag(self._upright.T, 1)), self.capture.cameras.centres
        if self._click.value == _MOVE:
            self._bounds.position = ray.nearest(np.array(self._bounds.position))
        elif self._backdrop is None:
            self._open_photo(self._names[1 + np.linalg.norm(ray.nearest(centres) - centres, axis=1).argmin()])
        elif self._click.value == _PICK:
            point, pixel = self._backdrop.hit(ray)
            self._pick = {"object_photo": self.capture.names[self._backdrop.index], "object_pixel": pixel}
            add_lines(self.scene, f"{_SCENE}/pick/sight", np.array([[self._backdrop.eye, point]]), RED)
            self.scene.add_icosphere(f"{_SCENE}/pick/point", 0.012 * self._backdrop.sides.max(), RED, position=point)
        self._draw_bounds()

    def _draw_bounds(self) -> None:
        add_lines(self.scene, f"{_SCENE}/sphere", self._radius.value * great_circles() + self._bounds.position, BLUE)
        changes = self._asked()
        self._changes.content = "".join(
            paragraph(f"dataset.{key} = {np.array(value).tolist()}") for key, value in changes.items() if value
        )
        self._confirm.visible = self._discard.visible = bool(changes)

    def _asked(self) -> dict[str, Any]:
        assert self.capture is not None
        if self._radius.value == 1 and not np.any(self._bounds.position):
            # Bounds that were given for one object would hide another.
            return self._pick and self._pick | {"sphere": None}
        to_world = self.capture.to_world
        radius = self._radius.value * np.linalg.norm(to_world[:3, 0])
        sphere = rounded([*to_world[:3] @ np.r_[self._bounds.position, 1], radius], radius)
        return self._pick | {"sphere": sphere, "sphere_scale": 1.0}

    def _discarded(self) -> None:
        self._pick, self._radius.value, self._bounds.position = {}, 1.0, np.zeros(3)
        self.scene.remove_by_name(f"{_SCENE}/pick")
        self._draw_bounds()

    def _confirmed(self) -> None:
        assert self._controls is not None
        if not (changes := self._asked()) or not self.is_ready:  # pressed twice
            return
        self._controls.visible = False
        self.say("Stopping, to train again.")
        self._retrain(changes)
