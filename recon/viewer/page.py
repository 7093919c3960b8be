"""One of the page's two faces, with its own part of the scene and of the panel."""

import html
import threading
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import viser
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from recon.errors import InputError
from recon.geometry.vectors import unit

Vector = Float[np.ndarray, " 3"]
Matrix = Float[np.ndarray, "4 4"]


@dataclass(frozen=True)
class Ray:
    origin: Vector
    direction: Vector

    def moved(self, motion: Matrix) -> "Ray":
        return Ray(motion[:3, :3] @ self.origin + motion[:3, 3], unit(motion[:3, :3] @ self.direction))

    def nearest(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        """The points of its line that are nearest to these."""
        return self.origin + ((points - self.origin) @ self.direction)[..., None] * self.direction


class Page:
    def __init__(self, server: viser.ViserServer, name: str) -> None:
        self.server, self.scene, self.gui = server, server.scene, server.gui
        self.lock = threading.RLock()  # held by whatever changes the page
        self.root = self.scene.add_frame(name, show_axes=False)
        self.panel = self.gui.add_folder(None)
        self._pose: tuple[Vector, Vector, Vector, Sequence[float]] | None = None
        server.on_client_connect(self._aim)
        self._on_click = self.handler(self._clicked)
        self.scene.on_click()(cast(Any, self._on_click))

    def handler(self, respond: Callable[[Any], object]) -> Callable[[Any], Coroutine[Any, Any, None]]:
        """For the user's events only. viser calls coroutines in their order, and functions in any."""

        async def handle(event: Any) -> None:
            if event.client is None:
                return
            with self.lock:
                try:
                    respond(event)
                except InputError as error:
                    self.notify(str(error))

        return handle

    def add_button(self, label: str, press: Callable[[], object], **options: Any) -> viser.GuiButtonHandle:
        button = self.gui.add_button(label, **options)
        button.on_click(self.handler(lambda _: press()))
        return button

    def add_buttons(self, label: str, presses: dict[str, Callable[[], object]]) -> None:
        self.gui.add_button_group(label, list(presses)).on_click(self.handler(lambda at: presses[at.target.value]()))

    def watch(self, control: Any, respond: Callable[[Any], object]) -> Any:
        """Calls `respond` with each value that the user gives the control, which it returns."""
        control.on_update(self.handler(lambda event: respond(event.target.value)))
        return control

    def notify(self, text: str) -> None:
        for client in self.server.get_clients().values():
            client.add_notification("Not done", printable(text), color="red", auto_close_seconds=12)

    def look(self, position: Vector, at: Vector, up: Vector, spans: Sequence[float] = (0.7, 0.7)) -> None:
        """Moves every browser's camera. It takes in `spans`, a width and a height, at a distance of 1."""
        self._pose = position, at, up, spans
        first = self.server.initial_camera
        first.position, first.look_at, first.up = position, at, up
        for client in self.server.get_clients().values():
            self._aim(client)

    def _aim(self, client: viser.ClientHandle) -> None:
        if self._pose is None or not self.root.visible:
            return
        (position, at, up, (width, height)), camera = self._pose, client.camera
        with client.atomic():
            camera.up_direction, camera.position, camera.look_at = up, position, at
            camera.fov = 2 * np.arctan(max(height, width / camera.aspect) / 2)

    def show(self, is_shown: bool) -> None:
        self.root.visible = self.panel.visible = is_shown

    def click(self, ray: Ray) -> None:
        """The ray is in the scene's own frame."""

    def close(self) -> None:
        with self.lock:
            self._pose = None
            self.scene.remove_click_callback(self._on_click)
            self.root.remove()
            self.panel.remove()

    def _clicked(self, event: viser.SceneClickEvent) -> None:
        if self.root.visible:
            self.click(Ray(np.array(event.ray_origin), np.array(event.ray_direction)))


def wxyz(turn: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, " 4"]:
    return Rotation.from_matrix(turn).as_quat(scalar_first=True)


def turn_of(node: viser.SceneNodeHandle) -> Float[np.ndarray, "3 3"]:
    return Rotation.from_quat(node.wxyz, scalar_first=True).as_matrix()


def printable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="replace").decode()


def paragraph(text: str, style: str = "") -> str:
    """HTML in which the text stays text."""
    layout = "margin:0 .75em .5em;font-size:.85em;overflow-wrap:anywhere"
    return f'<p style="{layout};{style}">{html.escape(printable(text))}</p>'


def rounded(values: Any, size: float = 1.0) -> tuple[float, ...]:
    """For a setting: to a millionth of `size`."""
    return tuple((np.round(np.ravel(values), 6 - int(np.floor(np.log10(size)))) + 0.0).tolist())
