"""Reads a trace as a stream, since real ones reach gigabytes. Only the parent imports this, as it needs ijson."""

from __future__ import annotations

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import ijson

from runner.core.errors import UsageError
from runner.recording.events import Event

HOW_TO_TRACE = (
    "Run the model under `torch.profiler.profile(record_shapes=True)`, with its default activities, "
    "and then call `export_chrome_trace`."
)
_CHUNK = 2**14  # a larger chunk keeps more events alive at once, and the garbage collector then takes longer
# The profiler writes names without escaping their control characters, and writes a rate that it lacks as a bare word.
_CONTROL_TO_SPACE = bytes.maketrans(bytes(range(32)), b" " * 32)
_NOT_A_NUMBER = re.compile(rb'": (?:N/A|-?(?:inf|nan|NaN|Infinity))\b')


@dataclass(frozen=True)
class TraceFile:
    name: str  # for messages
    open: Callable[[], IO[bytes]]

    @classmethod
    def at(cls, path: Path) -> TraceFile:
        """The file's first bytes say whether it is compressed, whatever its name is."""
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise UsageError(f"{path} {problem}. Name a trace that torch.profiler wrote, as .json or .json.gz.")
        with path.open("rb") as file:
            opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
        return cls(str(path), partial(opener, path, "rb"))

    @classmethod
    def of_text(cls, name: str, text: str) -> TraceFile:
        return cls(name, partial(io.BytesIO, text.encode()))

    def events(self) -> Iterator[Event]:
        return self._items("traceEvents.item")

    def device_names(self) -> dict[int, str]:
        """Returns the accelerators' names by index. This is quick if they come before the events, as is usual."""
        devices = next(self._items("deviceProperties"), None)
        listed = devices if isinstance(devices, list) else []
        return {device.get("id", 0): str(device.get("name", "")) for device in listed if isinstance(device, dict)}

    def _items(self, prefix: str) -> Iterator[Any]:
        with self.open() as file:
            reader = _RepairingReader(file)
            try:
                yield from ijson.items(reader, prefix, buf_size=_CHUNK)
            except (ijson.JSONError, EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise UsageError(f"{self.name} {_what_is_wrong(error, reader)}") from None


class _RepairingReader:
    """Turns what the profiler writes into valid JSON, a chunk at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline="")
        self.start, self.has_ended = b"", False

    def read(self, size: int) -> bytes:
        if size == 0:  # ijson asks this to learn whether it will get bytes or text
            return b""
        chunk = (self._text.read(size) + self._text.readline(1024)).encode()
        self.start, self.has_ended = self.start or chunk.lstrip()[:1], not chunk
        return _NOT_A_NUMBER.sub(b'": null', chunk.translate(_CONTROL_TO_SPACE))


def _what_is_wrong(error: Exception, reader: _RepairingReader) -> str:
    remedy = "Copy it again, or export it again and let the program finish."
    if isinstance(error, EOFError) or (reader.has_ended and reader.start == b"{"):
        return f"is truncated: it ends in the middle of the trace. {remedy}"
    if isinstance(error, ijson.JSONError) and reader.start != b"{":
        return f"is {'not JSON' if reader.start else 'empty'}, so it is not a trace of torch.profiler. {HOW_TO_TRACE}"
    return f"is damaged ({str(error).splitlines()[0].rstrip('.')}). {remedy}"
