"""What a loader's workers tell their parent beside the batches. It outlasts a worker's death.

The log is a file in memory, of which only the pages that are written take room. It starts with the
key of each slot of digests. Then come each worker's state, its batch's indices and its slots.
"""

import ctypes
import marshal
import mmap
import os
import struct
import time
import weakref
import zlib
from typing import Any, NamedTuple

IDLE, UNKNOWN = -2, -1  # as the place in its batch of the sample that a worker is loading

_STATE = struct.Struct("qqq")  # the worker's process, its resident bytes, and that place
_KEY = struct.Struct("II")  # of a slot: the checksum of a batch's indices, and the digests' length
_SLOT_BYTES = 1 << 17
_SECONDS_BETWEEN_READINGS = 0.05
_CLOSE_ON_EXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)  # conda's Python has no os.memfd_create


def _checksum(indices: Any) -> int:
    return zlib.crc32(marshal.dumps(indices, 2))  # later versions tell shared objects from equal


class Layout(NamedTuple):
    """Plain numbers, so that any kind of worker can be given them."""

    path: str
    inode: int
    workers: int
    slots: int  # of each worker

    def state(self, worker: int) -> int:
        """The indices follow it, within one slot's room."""
        keys_bytes = self.workers * self.slots * _KEY.size
        return keys_bytes + worker * (1 + self.slots) * _SLOT_BYTES

    def slot(self, number: int) -> int:
        return self.state(number // self.slots) + (1 + number % self.slots) * _SLOT_BYTES


class WorkerState(NamedTuple):
    resident_bytes: int
    place: int
    indices: Any


class LogReader:
    def __init__(self, workers: int, batches_ahead: int) -> None:
        self._file = _libc.memfd_create(b"surefoot", _CLOSE_ON_EXEC)
        if self._file < 0:
            raise OSError(ctypes.get_errno(), "Surefoot cannot make a log for a loader's workers")
        weakref.finalize(self, os.close, self._file).atexit = False
        path = f"/proc/{os.getpid()}/fd/{self._file}"
        self.layout = Layout(path, os.fstat(self._file).st_ino, workers, batches_ahead + 2)
        os.ftruncate(self._file, self.layout.state(workers))

    def digests(self, indices: Any) -> bytes | None:
        keys, checksum = os.pread(self._file, self.layout.state(0), 0), _checksum(indices)
        for number, (key, length) in enumerate(_KEY.iter_unpack(keys)):
            if key == checksum and length:
                return os.pread(self._file, length, self.layout.slot(number))
        return None

    def state_of(self, process: int) -> WorkerState | None:
        for worker in range(self.layout.workers):
            data = os.pread(self._file, _SLOT_BYTES, self.layout.state(worker))
            writer, resident_bytes, place = _STATE.unpack_from(data)
            if writer == process:
                indices = None if place == IDLE else marshal.loads(data[_STATE.size :])
                return WorkerState(resident_bytes, place, indices)
        return None


class LogWriter:
    def __init__(self, layout: Layout, worker: int) -> None:
        """Raises OSError if the parent has let go of the log, or does not show its files."""
        file = os.open(layout.path, os.O_PATH)  # its number may have passed to a file of the user's
        try:
            own_path = f"/proc/self/fd/{file}"
            if os.fstat(file).st_ino != layout.inode or "memfd:surefoot" not in os.readlink(
                own_path
            ):
                raise FileNotFoundError(layout.path)
            with open(own_path, "r+b") as log:
                self._memory = mmap.mmap(log.fileno(), 0)
        finally:
            os.close(file)
        self._layout, self._worker, self._batches = layout, worker, 0
        self._start, self._process = layout.state(worker), os.getpid()
        self._resident_bytes, self._next_reading = 0, 0.0

    def begin_batch(self, indices: Any) -> None:
        if len(data := marshal.dumps(indices)) > _SLOT_BYTES - _STATE.size:
            data = marshal.dumps(None)
        start = self._start + _STATE.size
        self._memory[start : start + len(data)] = data
        self.note_place(UNKNOWN)

    def note_place(self, place: int) -> None:
        if (now := time.monotonic()) >= self._next_reading:
            self._next_reading = now + _SECONDS_BETWEEN_READINGS
            with open("/proc/self/statm", "rb") as sizes:
                self._resident_bytes = int(sizes.read().split()[1]) * mmap.PAGESIZE
        _STATE.pack_into(self._memory, self._start, self._process, self._resident_bytes, place)

    def add_digests(self, indices: Any, digests: bytes) -> None:
        if len(digests) > _SLOT_BYTES:
            return
        number = self._worker * self._layout.slots + self._batches % self._layout.slots
        self._batches += 1
        start = self._layout.slot(number)
        self._memory[start : start + len(digests)] = digests
        _KEY.pack_into(self._memory, number * _KEY.size, _checksum(indices), len(digests))
