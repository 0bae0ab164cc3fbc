"""Who is given the key to a round's rows: whoever may take part at that moment."""

from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.rounds.schedule import OpenRound
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.messages import RoundKey


def send_key(outbox: Outbox, admission: Admission, current: OpenRound, node: str) -> None:
    if current.key is None:
        return
    try:
        admission.check_member(node)
        encrypted, refusal = outbox.identity.encrypt(node, current.key), None
    except BadMessage as error:
        encrypted, refusal = None, str(error)
    task = current.stored.task
    outbox.direct(node, RoundKey(task=task, round=current.number, encrypted=encrypted, refusal=refusal))
