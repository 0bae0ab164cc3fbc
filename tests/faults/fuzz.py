"""Whatever arrives, only BadMessage may come of it. By hand, with atheris installed:

python -m tests.faults.fuzz -max_total_time=60
"""

import contextlib
import itertools
import math
import sys

from meritnet.node.batch import decode_batch
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.signing import parse_record, verify_record
from meritnet.protocol.transport.chunks import Download
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.columns import decode_column
from meritnet.protocol.wire.encoding import digest, pack, unpack
from meritnet.protocol.wire.envelope import Envelope


def decode(content):
    with contextlib.suppress(BadMessage):
        Envelope.read(content).open("default")
    with contextlib.suppress(BadMessage):  # past the signature, as from a key that signs anything
        message = Envelope(sender="a" * 52, body=content, signature=b"").reopen("default", 1000).message
        if isinstance(message, m.Answer) and message.predictions:
            decode_column(message.predictions)
    with contextlib.suppress(BadMessage):
        decode_batch(content, rows=2, task="t", kind="regression", id_prefix="")
    with contextlib.suppress(BadMessage):
        verify_record(parse_record(content), "default")


def assemble(script):
    """Each four bytes make one chunk: a true one, or one that is wrong in some field.

    A download takes exactly the chunks that fit, asks for exactly the others, and ends with the content.
    """
    content, most = bytes(range(256)) * 18, 10_000
    download = Download("r", most, expected_hash=digest(content))
    layout, missing, clock = None, {0}, itertools.count(step=60)

    def offer(index, size, stride, length):
        nonlocal layout, missing
        data = content[index * stride :][:length]
        fields = {"resource": "r", "hash": digest(content), "size": size, "stride": stride}
        room = len(range(size)[index * stride :][:stride])
        fits = size <= most and layout in (None, (size, stride)) and 0 < len(data) == room
        try:
            download.add(m.Chunk.parse(unpack(pack(fields | {"index": index, "data": data}))), next(clock))
        except BadMessage:
            assert not fits
        else:
            assert fits
            if layout is None:
                layout, missing = (size, stride), set(range(math.ceil(size / stride)))
            missing.discard(index)
        fetch = download.request(next(clock))
        assert (fetch.chunks if fetch else []) == sorted(missing) and download.done == (not missing)

    for index, size, stride, length in zip(*[iter(script)] * 4, strict=False):
        stride = 1024 + stride * (stride > 230)
        size = len(content) if size < 230 else size**2 // 6
        offer(index % 6, size, stride, stride if length < 230 else length)
    size, stride = layout or (len(content), 1024)
    if size == len(content):  # random chunks seldom finish a download, so an honest sender does
        while missing:
            offer(max(missing), size, stride, stride)
        assert download.take() == content


if __name__ == "__main__":
    import atheris

    for module in [
        module
        for name, module in sys.modules.items()
        if name.startswith(("meritnet.protocol.", "meritnet.node.batch"))
    ]:
        for owner in [
            module,
            *(
                value
                for value in vars(module).values()
                if isinstance(value, type) and value.__module__ == module.__name__
            ),
        ]:
            for function in list(vars(owner).values()):
                function = getattr(function, "__func__", function)
                if hasattr(function, "__code__") and function.__module__ == module.__name__:
                    atheris.instrument_func(function)
    atheris.Setup(sys.argv, lambda content: (decode(content), assemble(content)))
    atheris.Fuzz()
