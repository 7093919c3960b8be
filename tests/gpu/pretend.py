"""A stand-in for a GPU: meta tensors, each backed by memory on the CPU, so that they compute like any others.

As on CUDA, mixing them with the host's is an error. Whatever would make the host wait for CUDA is listed in `waits`.
Kernels run as their CPU loops, and a graph repeats the recorded operations on the recorded memory.
"""

import traceback
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from recon.kernels import launch

DEVICE = torch.device("meta")
_COPIES = {"_to_copy", "copy_"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READ_BACK = {"_local_scalar_dense", "nonzero", "masked_select", "bincount", "_linalg_check_errors", "equal"}


def _real(tensor):
    if not tensor.is_meta:
        return tensor
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().real, *layout)


def _pretended(real, inputs):
    """`inputs` pairs an operation's tensors with their real ones, of which `real` may be one, or a view."""
    storage = next(
        (own.untyped_storage() for own, of in inputs if of.untyped_storage() is real.untyped_storage()), None
    )
    if storage is None:
        storage = torch.UntypedStorage(real.untyped_storage().nbytes(), device=DEVICE)
        storage.real = real.untyped_storage()
    tensor = next((own for own, of in inputs if of is real), torch.empty(0, dtype=real.dtype, device=DEVICE))
    return tensor.set_(storage, real.storage_offset(), real.shape, real.stride())


class Pretend(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits, self.tape = [], None

    def _wait(self, name):
        own = [frame for frame in traceback.extract_stack() if "recon" in Path(frame.filename).parts]
        self.waits.append(f"{name} in {Path(own[-1].filename).name}" if own else name)

    def _do(self, action):
        if self.tape is not None:
            self.tape.append(action)
        return action()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.overloadpacket.__name__, dict(kwargs or {})
        tensors, target = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)], kwargs.get("device")
        if target != DEVICE and not any(tensor.is_meta for tensor in tensors):
            return func(*args, **kwargs)
        leaves = (target is not None and target != DEVICE) or (name == "copy_" and not args[0].is_meta)
        hosts = [tensor for tensor in tensors if not tensor.is_meta and (tensor.ndim or name in _COPIES)]
        if hosts and name not in _COPIES and not (name in _INDEXING and args[0].is_meta):
            raise RuntimeError(f"{name} got tensors on two devices")
        masks = name in _INDEXING and any(index is not None and index.dtype == torch.bool for index in args[1])
        if hosts or leaves or masks or name in _READ_BACK or func is torch.ops.aten.repeat_interleave.Tensor:
            self._wait(name)
        reals = {id(tensor): _real(tensor) for tensor in tensors}
        args, kwargs = tree_map_only(torch.Tensor, lambda tensor: reals[id(tensor)], (args, kwargs))
        kwargs |= {"device": "cpu"} if target else {}
        result = func(*args, **kwargs)
        if self.tape is not None and not func.is_view and torch.Tag.inplace_view not in func.tags:
            self.tape.append(lambda: _copy(result, func(*args, **kwargs)))
        inputs = [(tensor, reals[id(tensor)]) for tensor in tensors if tensor.is_meta]
        return result if leaves else tree_map_only(torch.Tensor, lambda real: _pretended(real, inputs), result)

    def launch(self, loop, each, count, device, arguments):
        with _disable_current_modes():
            assert all(x.is_meta for x in tree_leaves(arguments) if isinstance(x, torch.Tensor)), each
            arrays = launch.map_tensors(arguments, lambda tensor: _real(tensor).numpy())
        if each.__module__.endswith("lookup"):
            arrays = arrays[0], np.array(arrays[1]), *arrays[2:]  # the CPU takes the tables' addresses as an array
        self._do(lambda: loop(*arrays))


def _copy(targets, sources):
    for target, source in zip(tree_leaves(targets), tree_leaves(sources), strict=True):
        if isinstance(target, torch.Tensor):
            target.copy_(source)


class _Literals(TorchFunctionMode):
    """torch makes meta tensors of Python's lists without looking at them, so these go by way of the host."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func is torch.tensor and kwargs.get("device") == DEVICE:
            return func(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if func is torch.Tensor.new_tensor and args[0].is_meta:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(DEVICE)
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            args = args[0], tuple(torch.tensor(x) if isinstance(x, list) else x for x in index), *args[2:]
        return func(*args, **kwargs)


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.place = torch.device(device)
        return generator

    device = property(lambda self: self.place)

    def graphsafe_set_state(self, other):
        self.set_state(other.get_state())


class _Graph:
    def __init__(self, pretend):
        self.pretend, self.tape, self.replays = pretend, [], 0

    def register_generator_state(self, generator):
        pass

    def capture_begin(self, **_):
        self.pretend.tape = self.tape

    def capture_end(self):
        self.pretend.tape = None

    def replay(self):
        # Unlike CUDA's, this recording did the work too, which stands for the first replay.
        with _disable_current_modes(), torch.no_grad():
            for action in self.tape if self.replays else []:
                action()
        self.replays += 1


@contextmanager
def pretend_gpu():
    pretend, address = Pretend(), torch.Tensor.data_ptr

    def real_address(tensor):
        with _disable_current_modes():
            return address(_real(tensor))

    idle = ["Stream", "current_stream", "synchronize", "get_sync_debug_mode", "set_sync_debug_mode", "set_device"]
    cuda = {name: mock.Mock() for name in idle} | {"stream": nullcontext, "CUDAGraph": lambda: _Graph(pretend)}
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        stack.enter_context(mock.patch("torch.Generator", _Generator))
        stack.enter_context(mock.patch.object(torch.Tensor, "data_ptr", real_address))
        stack.enter_context(mock.patch.object(launch, "_run_threads", pretend.launch))
        stack.enter_context(_Literals())
        yield stack.enter_context(pretend)
