"""Copies a call's tensors to a device with all that surrounds them, and sees what has changed."""

import torch

from support import span_of, to_cpu

# The distances over which a tensor is stretched, in bytes.
REACHES = [
    lambda tensor: 2**31,
    lambda tensor: 2**32,
    lambda tensor: 2**31 * tensor.itemsize,
    lambda tensor: 2**32 * tensor.itemsize,
]


def bytes_of(tensor):
    """Its whole storage."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def view_of(memory, like, strides, first_byte=0):
    """A tensor over the storage of `memory`, with the dtype, shape and offset of `like`."""
    offset = like.storage_offset() + first_byte // like.itemsize
    blank = torch.empty(0, dtype=like.dtype, device=memory.device)
    return blank.set_(memory.untyped_storage(), offset, like.shape, strides)


def element_bytes(memory, like, strides):
    size = like.itemsize
    byte_strides = [*(stride * size for stride in strides), 1]
    return memory.as_strided([*like.shape, size], byte_strides, like.storage_offset() * size)


class Mirror:
    """One storage, on the CPU and on the device."""

    def __init__(self, tensor, device):
        self.before = bytes_of(tensor)
        self.memory = self.before.to(device, copy=True)

    def view(self, tensor):
        return view_of(self.memory, tensor, tensor.stride())

    def fetch(self):
        return self.memory.to("cpu", copy=True)

    def fetched_strides(self, tensor):
        return tensor.stride()

    def read_back(self, written):
        """The tensors in `written` as they are now. No other byte may have changed."""
        after, results = self.fetch(), []
        for tensor in written:
            strides = self.fetched_strides(tensor)
            results.append(view_of(after, tensor, strides).clone())
            if tensor.numel():
                old = element_bytes(self.before, tensor, strides)
                element_bytes(after, tensor, strides).copy_(old)
        assert torch.equal(after, self.before), (
            f"bytes {(after != self.before).nonzero().flatten()[:20].tolist()} of a storage "
            f"changed, which are not among its written elements"
        )
        return results


class Arena:
    """Gigabytes of device memory that are mostly never touched, as a row of equal slots."""

    SLOT_BYTES = 2**24
    MOST_SLICES = 65

    def __init__(self, reach_bytes):
        self.reach_bytes = reach_bytes
        size = reach_bytes + self.MOST_SLICES * self.SLOT_BYTES
        self.memory = torch.empty(size, dtype=torch.uint8, device="cuda")
        self.used_bytes = 0  # of every slot

    def take(self, size):
        first = self.used_bytes
        self.used_bytes += -(-size // 512) * 512
        assert self.used_bytes <= self.SLOT_BYTES
        return first


class FarMirror(Mirror):
    """A tensor's storage, once for each slice along `dim`. The last is `reach_bytes` away."""

    def __init__(self, tensor, dim, arena, reach_bytes):
        storage, slices = bytes_of(tensor), tensor.size(dim)
        storage = storage[: len(storage) // tensor.itemsize * tensor.itemsize]
        self.dim, self.size = dim, len(storage)
        self.pitch = -(-reach_bytes // (slices - 1) // Arena.SLOT_BYTES) * Arena.SLOT_BYTES
        self.first_byte = arena.take(self.size)
        self.memory = arena.memory.as_strided([slices, self.size], [self.pitch, 1], self.first_byte)
        self.before = storage.repeat(slices)
        for copy in self.memory:
            copy.copy_(storage)

    def strides(self, tensor, pitch):
        strides = list(tensor.stride())
        strides[self.dim] += pitch // tensor.itemsize
        return strides

    def view(self, tensor):
        return view_of(self.memory, tensor, self.strides(tensor, self.pitch), self.first_byte)

    def fetch(self):
        return torch.cat([copy.cpu() for copy in self.memory])

    def fetched_strides(self, tensor):
        return self.strides(tensor, self.size)


def dims_to_stretch(tensor):
    """Those along which a FarMirror is cheap."""
    most = min(Arena.MOST_SLICES, 2**18 // max(span_of(tensor.shape, tensor.stride()), 1))
    return [dim for dim, size in enumerate(tensor.shape) if 1 < size <= most and tensor.numel()]


class Mirrors:
    """Device copies of tensors, which share storage and identity as the tensors do."""

    def __init__(self, make_mirror):
        self.make_mirror = make_mirror
        self.mirrors = {}
        self.views = {}

    @staticmethod
    def key(tensor):
        return tensor.untyped_storage().data_ptr()

    def __call__(self, tensor):
        if self.key(tensor) not in self.mirrors:
            self.mirrors[self.key(tensor)] = self.make_mirror(tensor)
        if id(tensor) not in self.views:
            self.views[id(tensor)] = self.mirrors[self.key(tensor)].view(tensor)
        return self.views[id(tensor)]

    def read_back(self, written=()):
        """As Mirror.read_back, over every storage."""
        # A tensor that was resized may lie anywhere in its storage, which is its own.
        resized = [tensor for tensor in written if self(tensor).shape != tensor.shape]
        results = {id(tensor): to_cpu(self(tensor)) for tensor in resized}
        for key, mirror in self.mirrors.items():
            if key in map(self.key, resized):
                continue
            own = [tensor for tensor in written if self.key(tensor) == key]
            results.update(zip(map(id, own), mirror.read_back(own), strict=True))
        return [results[id(tensor)] for tensor in written]
