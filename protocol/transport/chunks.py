"""Anything larger than a packet moves in chunks, as fast as its receiver asks for them."""

import io
from collections.abc import Iterator
from typing import IO

from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.encoding import digest
from meritnet.protocol.wire.messages import Chunk, Fetch

STALL_SECONDS = 1.0
MAX_STALL_SECONDS = 8.0


def stride_for(max_packet: int) -> int:
    return max_packet - limits.ENVELOPE_BYTES


class Upload:
    """Content that is on offer under a resource name."""

    def __init__(self, resource: str, content: bytes, max_packet: int) -> None:
        self.resource = resource
        self.content = content
        self.hash = digest(content)
        self.stride = stride_for(max_packet)

    @property
    def fits_one_packet(self) -> bool:
        return len(self.content) <= self.stride

    def chunks(self, indices: list[int]) -> Iterator[Chunk]:
        size = len(self.content)
        for index in dict.fromkeys(indices):
            start = index * self.stride
            if start < size:
                data = self.content[start : start + self.stride]
                yield Chunk(
                    resource=self.resource,
                    hash=self.hash,
                    size=size,
                    stride=self.stride,
                    index=index,
                    data=data,
                )


class Download:
    """Assembles chunks that may come late, twice or never. The caller sends what `request` returns."""

    def __init__(
        self,
        resource: str,
        max_bytes: int,
        *,
        expected_hash: str | None = None,
        shared: bool = False,
        sink: IO[bytes] | None = None,
    ) -> None:
        self.resource = resource
        self.stalls = 0  # requests in a row that brought nothing
        self.wake_at = 0.0
        self._max_bytes = max_bytes
        self._hash = expected_hash
        self._shared = shared
        self._sink = sink or io.BytesIO()
        self._layout: tuple[int, int] | None = None
        self._missing: dict[int, None] = {0: None}  # an ordered set
        self._awaited: set[int] = set()

    @property
    def done(self) -> bool:
        return not self._missing

    def expect(self, size: int, stride: int) -> None:
        """Fix how the content is cut. Otherwise the first chunk says."""
        self._layout = (size, stride)
        self._missing = dict.fromkeys(range(max(1, -(-size // stride))))

    def expect_broadcast(self, now: float) -> None:
        """The chunks are on their way, so ask only once they stop coming."""
        self._awaited, self.wake_at = {-1}, now + STALL_SECONDS

    def request(self, now: float, busy_until: float = 0.0) -> Fetch | None:
        """Until `busy_until` the link is slow, and chunks that have not come may still be on their way."""
        if self._awaited:
            self.wake_at = max(self.wake_at, busy_until)
        if self.done or (self._awaited and now < self.wake_at):
            return None
        if self._awaited:
            self.stalls += 1
            self._shared = False
        wanted = [index for index, _ in zip(self._missing, range(limits.CHUNKS_PER_FETCH), strict=False)]
        self._awaited = set(wanted)
        self.wake_at = now + min(STALL_SECONDS * (1 + self.stalls), MAX_STALL_SECONDS)
        return Fetch(resource=self.resource, chunks=wanted, shared=self._shared)

    def add(self, chunk: Chunk, now: float) -> None:
        if chunk.size > self._max_bytes:
            raise BadMessage(f"its {chunk.size:,} bytes are over the limit of {self._max_bytes:,}")
        if self._hash not in (None, chunk.hash) or self._layout not in (None, (chunk.size, chunk.stride)):
            raise BadMessage("its chunk belongs to other content")
        start = chunk.index * chunk.stride
        if start >= chunk.size or len(chunk.data) != min(chunk.stride, chunk.size - start):
            raise BadMessage("its chunk has the wrong place or length")
        if self._layout is None:
            self._hash = chunk.hash
            self.expect(chunk.size, chunk.stride)
        if chunk.index in self._missing:
            self._sink.seek(start)
            self._sink.write(chunk.data)
            del self._missing[chunk.index]
            self._awaited.discard(chunk.index)
            self.stalls = 0
            self.wake_at = now + STALL_SECONDS

    def take(self) -> bytes:
        """The whole content, once `done`."""
        with self._sink:
            self._sink.seek(0)
            content = self._sink.read()
        if digest(content) != self._hash:
            raise BadMessage("its chunks do not add up to the promised hash")
        return content

    def close(self) -> None:
        self._sink.close()
