"""The occupancy grid: a coarse copy of the field, by which rays skip empty space."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from recon.errors import ReconstructionError
from recon.fields.volume import Volume
from recon.rendering.samples import Distance

_NEAR = 1.0  # voxels; these nodes and their neighbours are kept up to date
_BLOCK = 4  # nodes along a side of the blocks, of which one node each is watched
_PICKS = 2**18


def _fit_nodes(occupancy: "OccupancyGrid", state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """A stored grid has its own number of nodes."""
    if (stored := state.get(f"{prefix}nodes")) is not None:
        occupancy.nodes = occupancy.nodes.new_empty(stored.shape)


class OccupancyGrid(nn.Module):
    def __init__(self, start: Volume) -> None:
        super().__init__()
        self.volume = Volume(start.grid.clone(), start.lower, start.voxel)
        self.nodes: Tensor = nn.Buffer(self._around_surface())
        self.picks: Tensor | None = None  # off the CPU, evenly many of `nodes`, at an address that never changes
        self.register_load_state_dict_pre_hook(_fit_nodes)

    def _around_surface(self) -> Int[Tensor, " nodes"]:
        """Flat indices."""
        wanted = self.volume.grid.abs() < _NEAR
        for axis in range(3):
            inner = wanted.shape[axis] - 1
            either = wanted.narrow(axis, 0, inner) | wanted.narrow(axis, 1, inner)
            wanted.narrow(axis, 0, inner).logical_or_(either)
            wanted.narrow(axis, 1, inner).logical_or_(either)
        return wanted.flatten().nonzero()[:, 0]

    def find_surface(self) -> None:
        nodes = self.nodes = self._around_surface()
        if not len(nodes):
            raise ReconstructionError(
                "The surface vanished in training. Likely causes: learning rates that are too high, or masks or "
                "cameras that do not match the photos."
            )
        self._pick()

    def _pick(self) -> None:
        if not (nodes := self.nodes).is_cpu:
            picks = nodes[torch.arange(_PICKS, device=nodes.device) * len(nodes) // _PICKS]
            self.picks = picks if self.picks is None else self.picks.copy_(picks)

    def copy(self, distance: Distance) -> None:
        """The field at every node."""
        self.volume.grid.view(-1).copy_(distance(self.volume.nodes()) / self.volume.voxel)
        self.find_surface()

    def _catch_up(self, distance: Distance) -> None:
        """Copy the blocks in which the field has left the grid behind, as it does where the surface moves fast."""
        volume, device = self.volume, self.nodes.device
        x, y, z = (torch.arange(0, size, _BLOCK, device=device) for size in volume.grid.shape)
        corners, last = torch.cartesian_prod(x, y, z), volume.grid.shape
        steps = torch.cartesian_prod(*[torch.arange(_BLOCK, device=device)] * 3)

        def flat(nodes: Tensor) -> Tensor:
            i, j, k = (nodes[..., axis].clamp(max=last[axis] - 1) for axis in range(3))
            return ((i * last[1] + j) * last[2] + k).flatten()

        watched = flat(corners + _BLOCK // 2)
        then, now = volume.grid.view(-1)[watched], distance(volume.positions(watched)) / volume.voxel
        matters = (then.abs().minimum(now.abs()) < _BLOCK) | (then * now < 0)
        nodes = flat(corners[(matters & ((now - then).abs() > _NEAR)).nonzero()] + steps)
        volume.grid.view(-1)[nodes] = distance(volume.positions(nodes)) / volume.voxel

    def refresh(self, distance: Distance, part: int = 0, parts: int = 1) -> None:
        """Copy the field at one of `parts` shares of the nodes. Part 0 first moves the occupancy grid to the surface.

        Other devices than the CPU copy every share at part 0 and none at the others, which then need not wait.
        """
        if not self.nodes.is_cpu:
            if part:
                return
            part, parts = 0, 1
        if part == 0:
            self._catch_up(distance)
            self.find_surface()
        nodes = self.nodes.tensor_split(parts)[part]
        self.volume.grid.view(-1)[nodes] = distance(self.volume.positions(nodes)) / self.volume.voxel

    def scatter_points(self, count: int, generator: torch.Generator) -> Float[Tensor, "count 3"]:
        """Random points around the whole surface, seen or not."""
        if self.picks is None:  # a resumed run's graph may be recorded before its first refresh
            self._pick()
        draws = torch.rand(count, 4, generator=generator, device=generator.device)
        nodes = self.nodes if self.picks is None else self.picks
        nodes = nodes[(draws[:, 0].sort().values * (len(nodes) - 1)).long()]
        return self.volume.positions(nodes) + (draws[:, 1:] - 0.5) * self.volume.voxel
