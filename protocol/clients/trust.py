"""Which coordinators a node or subscriber listens to."""

import logging
from collections.abc import Sequence

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import check_id
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import data_folder, read_document, write_document
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.wire.encoding import digest

log = logging.getLogger("meritnet.trust")


class Trust:
    """The named coordinators, or with none named, any that is live."""

    def __init__(self, named: Sequence[str] = ()) -> None:
        self.named = frozenset(named)
        self._reported: set[str] = set()

    def admit(self, coordinator: str) -> bool:
        """Decide on a coordinator whose signed heartbeat was heard."""
        if not self.named or coordinator in self.named:
            return True
        if coordinator not in self._reported and len(self._reported) < limits.MAX_COORDINATORS:
            self._reported.add(coordinator)
            way_out = f"to trust it, use --coordinator {coordinator}"
            log.warning("ignoring another coordinator on this network; %s", way_out)
        return False


class TrustOnFirstUse(Trust):
    """The first coordinator that was ever heard on a broker and network."""

    def __init__(self, broker: Broker, network: str) -> None:
        self._place = {"broker": ",".join(sorted(map(str, broker.addresses))), "network": network}
        self._path = data_folder() / "trust" / f"{network}-{digest(self._place['broker'].encode())[:16]}.json"
        remembered = read_document(self._path, "trust")
        named = [str(remembered.get("coordinator"))] if remembered else []
        super().__init__([check_id(party, str(self._path)) for party in named])

    def admit(self, coordinator: str) -> bool:
        if not self.named:
            write_document(self._path, "trust", self._place | {"coordinator": coordinator})
            self.named = frozenset([coordinator])
            log.warning(
                "trusting %s, the first coordinator heard here; remembered in %s", coordinator, self._path
            )
        return super().admit(coordinator)


def choose_trust(broker: Broker, network: str, coordinators: str | Sequence[str]) -> Trust:
    named = [coordinators] if isinstance(coordinators, str) else list(coordinators)
    if len(named) > limits.MAX_COORDINATORS:
        raise UsageError(f"at most {limits.MAX_COORDINATORS} coordinators can be followed")
    if named or broker.is_loopback:
        return Trust([check_id(party_id, "coordinator") for party_id in named])
    return TrustOnFirstUse(broker, network)
