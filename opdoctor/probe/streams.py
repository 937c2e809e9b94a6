"""Let a command's output go where it would, and keep a copy."""

from __future__ import annotations

import errno
import fcntl
import os
import select
import shutil
import stat
import subprocess
import termios
from contextlib import suppress
from typing import NamedTuple

from .kept import KEPT, whole_lines
from .keyboard import Keyboard

_CHUNK = 1 << 16
_SECONDS_TO_WAIT, _SECONDS_BETWEEN_KEYS = 0.05, 0.01


class _Channel(NamedTuple):
    """What the command writes to `inlet` is read from `outlet`, and passed to `streams[0]`."""

    outlet: int
    inlet: int
    streams: tuple[int, ...]


class _File(NamedTuple):
    """The command writes to it directly, and so meets its errors. It is read back from `start`."""

    reader: int
    start: int


class Streams:
    def __init__(self) -> None:
        self.failure: OSError | None = None
        """Why some of the output could not be passed on."""
        self._kept = bytearray()
        self._channels: dict[int, _Channel] = {}
        self._files: list[_File] = []
        self._keyboards: dict[int, Keyboard] = {}
        streams = tuple(filter(is_inherited, (1, 2)))
        # One channel keeps the order of two streams that go to the same place.
        is_one = len(streams) == 2 and os.path.sameopenfile(*streams)
        for group in [streams] if is_one else [(each,) for each in streams]:
            self._attach(group)

    @property
    def redirections(self) -> list[tuple[int, int]]:
        return [(each.inlet, stream) for each in self._channels.values() for stream in each.streams]

    def close_inlets(self) -> None:
        for channel in self._channels.values():
            os.close(channel.inlet)

    def pass_on(self, wait: bool = True) -> bool:
        """False if nothing came."""
        is_typing = any(each.wants_each_key for each in self._keyboards.values())
        seconds = _SECONDS_BETWEEN_KEYS if is_typing else _SECONDS_TO_WAIT
        ready = select.select(list(self._channels), [], [], seconds * wait)[0]
        for keyboard in self._keyboards.values():
            keyboard.follow()
        for outlet in ready:
            if not self._relay(self._channels[outlet]):
                self._close(outlet)  # So the command sees that its reader has left.
        del self._kept[KEPT : -KEPT - 1]
        return bool(ready)

    def resize(self) -> None:
        for outlet in list(self._keyboards):
            with suppress(OSError):
                size = fcntl.ioctl(self._channels[outlet].streams[0], termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(outlet, termios.TIOCSWINSZ, size)

    def resume(self) -> None:
        for keyboard in self._keyboards.values():
            keyboard.resume()
        self.resize()

    def finish(self) -> str:
        """What the command printed, without the middle if it is long."""
        for _ in range(100):  # More than any buffer holds, and yet an end.
            if not self.pass_on(wait=False):
                break
        # What the command left in the background still has somewhere to write.
        for outlet, _, streams in list(self._channels.values()):
            with suppress(OSError):
                subprocess.Popen(
                    [shutil.which("cat") or "cat"],
                    stdin=outlet,
                    stdout=streams[0],
                    stderr=subprocess.DEVNULL,
                    env={},
                )
            self._close(outlet)
        parts = (*map(_read_back, self._files), bytes(self._kept))
        return "\n".join(whole_lines(part).decode(errors="replace") for part in parts if part)

    def _attach(self, streams: tuple[int, ...]) -> None:
        stream = streams[0]
        status = os.fstat(stream)
        if os.isatty(stream):
            with suppress(OSError, termios.error):  # With no terminal to spare, it keeps its own.
                self._open_terminal(streams)
        elif stat.S_ISREG(status.st_mode) and (file := _open_to_read_back(stream)):
            self._files.append(file)
        elif not stat.S_ISCHR(status.st_mode) or os.path.samestat(status, os.stat(os.devnull)):
            channel = _Channel(*os.pipe(), streams)
            self._channels[channel.outlet] = channel

    def _open_terminal(self, streams: tuple[int, ...]) -> None:
        outlet, inlet = os.openpty()
        settings = termios.tcgetattr(streams[0])
        settings[1] &= ~termios.OPOST  # The real terminal translates the line ends.
        termios.tcsetattr(inlet, termios.TCSANOW, settings)
        self._keyboards[outlet] = Keyboard(streams[0], outlet, inlet)
        self._channels[outlet] = _Channel(outlet, inlet, streams)
        self.resize()

    def _relay(self, channel: _Channel) -> bool:
        try:
            chunk = os.read(channel.outlet, _CHUNK)
        except OSError:  # A terminal ends so.
            return False
        self._kept += chunk
        try:
            _write_all(channel.streams[0], chunk)
        except OSError as error:
            if error.errno != errno.EPIPE:
                self.failure = error
            return False
        return bool(chunk)

    def _close(self, outlet: int) -> None:
        if keyboard := self._keyboards.pop(outlet, None):
            keyboard.restore()
        del self._channels[outlet]
        os.close(outlet)


def is_inherited(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:
        return False


def _open_to_read_back(stream: int) -> _File | None:
    with suppress(OSError):
        appends = fcntl.fcntl(stream, fcntl.F_GETFL) & os.O_APPEND
        start = os.fstat(stream).st_size if appends else os.lseek(stream, 0, os.SEEK_CUR)
        return _File(os.open(f"/proc/self/fd/{stream}", os.O_RDONLY), start)
    return None


def _read_back(file: _File) -> bytes:
    with suppress(OSError), open(file.reader, "rb") as reader:
        size = os.fstat(file.reader).st_size
        start = file.start if file.start <= size else 0  # Else the command has emptied it.
        reader.seek(start)
        head = reader.read(KEPT)
        reader.seek(max(reader.tell(), size - KEPT - 1))
        return head + reader.read(KEPT + 1)
    return b""


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
