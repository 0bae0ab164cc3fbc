"""Everything that is read and checked before a coordinator starts."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from meritnet.coordinator.config.members import Members, load_members
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.privacy.budget import refuse_leaks
from meritnet.coordinator.runtime.watermark import check_watermark
from meritnet.coordinator.tasks.loader import Loader
from meritnet.coordinator.tasks.resolved import Plan
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import exclusive


@dataclass(frozen=True)
class Setup:
    config: Config
    members: Members | None
    loaders: dict[str, Loader]
    plans: dict[str, Plan]  # the latest that were adopted


def load_setup(config: Config, ledger: Ledger | None) -> Setup:
    owner = ledger.owner() if ledger else None
    if owner and owner[1] != config.network:
        raise UsageError(
            f"the ledger in {config.state} belongs to the network {owner[1]!r}; "
            "set that, or choose another `state` folder"
        )
    imprints = ledger.imprints() if ledger else {}
    members = load_members(config.members) if config.members else None
    loaders = {task.name: Loader(task, members, imprints.get(task.name)) for task in config.task}
    plans = {name: loader.plan for name, loader in loaders.items()}
    for plan in plans.values():
        refuse_leaks(plan, list(plans.values()), ledger)
    return Setup(config, members, loaders, plans)


@contextmanager
def existing_ledger(config: Config) -> Iterator[Ledger | None]:
    """For reading only, and None before the first start."""
    if not config.ledger_path.is_file() or not config.ledger_path.stat().st_size:
        yield None
        return
    with closing(Ledger.open(config.ledger_path)) as ledger:
        yield ledger


def coordinator_identity(config: Config) -> Identity:
    if config.ledger_path.exists() and not config.key_path.exists():
        raise UsageError(
            f"{config.key_path} is missing, and the ledger beside it belongs to that key; "
            "restore it from a backup"
        )
    return Identity.load(config.key_path)


@contextmanager
def claim_state(config: Config) -> Iterator[tuple[Identity, Ledger]]:
    """The key and the ledger, for this process alone."""
    identity = coordinator_identity(config)
    if not config.ledger_path.exists():
        check_watermark(config, None)
    busy = f"another coordinator is running on {config.state}; stop it, or choose another `state` folder"
    with (
        exclusive(config.ledger_path, busy),
        closing(Ledger.open(config.ledger_path, writable=True)) as ledger,
    ):
        owner = ledger.owner()
        if owner is None:
            with ledger.transaction():
                ledger.set_owner(identity.id, config.network)
        elif owner[0] != identity.id:
            raise UsageError(
                f"the ledger in {config.state} belongs to another key, {owner[0]}; restore that key"
            )
        check_watermark(config, ledger)
        yield identity, ledger
