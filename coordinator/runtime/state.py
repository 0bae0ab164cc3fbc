"""A coordinator's key and ledger, and that they belong together."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.runtime.watermark import check_watermark
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import UsageError


def existing_ledger(config: Config) -> AbstractContextManager[Ledger | None]:
    """For reading only, and None before the first start."""
    return config.ledger_location.read() if config.ledger_location.has_content() else nullcontext()


def coordinator_identity(config: Config) -> Identity:
    if not config.key_path.exists() and (location := config.ledger_location).exists():
        problem = f"{config.key_path} is missing, and the ledger in {location} belongs to that key"
        raise UsageError(
            f"{problem}; restore it from a backup" + ", or copy the leader's" * location.is_shared
        )
    return Identity.load(config.key_path)


def check_owner(config: Config, identity: Identity, ledger: Ledger | None) -> None:
    owner = ledger.owner() if ledger else None
    if owner and owner.coordinator != identity.id:
        problem = f"the ledger in {config.ledger_location} belongs to another key, {owner.coordinator}"
        raise UsageError(f"{problem}; restore that key as {config.key_path}")


def take_lead(config: Config, identity: Identity, ledger: Ledger) -> bool:
    """False while another coordinator leads."""
    if not ledger.try_to_lead():
        return False
    check_owner(config, identity, ledger)
    check_watermark(config, ledger)
    if ledger.owner() is None:
        with ledger.transaction():
            ledger.set_owner(identity.id, config.network)
    return True


@contextmanager
def open_state(config: Config) -> Iterator[tuple[Identity, Ledger]]:
    """The ledger can be written once `take_lead` has succeeded."""
    identity = coordinator_identity(config)
    if not config.ledger_location.exists():
        check_watermark(config, None)
    with config.ledger_location.claim() as ledger:
        yield identity, ledger
