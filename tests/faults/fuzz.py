"""Whatever arrives, only BadMessage may come of it. By hand, with atheris installed:

python -m tests.faults.fuzz -max_total_time=60
"""

import contextlib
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
    """Each four bytes make one chunk: a true one, or one that is wrong in some field."""
    content = bytes(range(256)) * 18
    download = Download("r", 10_000, expected_hash=digest(content))
    for index, size, stride, length in zip(*[iter(script)] * 4, strict=False):
        index, stride = index % 6, 1024 + stride * (stride > 230)
        data = content[index * stride :][: stride if length < 230 else length]
        fields = {
            "resource": "r",
            "hash": digest(content),
            "size": len(content) if size < 230 else size**2 // 6,
            "stride": stride,
            "index": index,
            "data": data,
        }
        with contextlib.suppress(BadMessage):
            download.add(m.Chunk.parse(unpack(pack(fields))), 0)
        download.request(0)
    if download.done:
        with contextlib.suppress(BadMessage):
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
