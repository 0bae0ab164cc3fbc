"""Everything that is read and checked before a coordinator starts."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from meritnet.coordinator.config.members import Members, load_members
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.runtime.watermark import check_watermark
from meritnet.coordinator.tasks.leaks import refuse_leaks
from meritnet.coordinator.tasks.loader import Loader
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import UsageError


@dataclass(frozen=True)
class Setup:
    config: Config
    members: Members | None
    loaders: Mapping[str, Loader]
    tasks: Mapping[str, ResolvedTask]


def load_setup(config: Config, ledger: Ledger | None) -> Setup:
    owner = ledger.owner() if ledger else None
    if owner and owner.network != config.network:
        problem = f"the ledger in {config.state} belongs to the network {owner.network!r}"
        raise UsageError(f"{problem}; set that, or choose another `state` folder")
    fingerprints = ledger.fingerprints() if ledger else {}
    members = load_members(config.members) if config.members else None
    loaders = {task.name: Loader(task, members, fingerprints.get(task.name)) for task in config.task}
    tasks = {name: loader.task for name, loader in loaders.items()}
    for task in tasks.values():
        refuse_leaks(task, tasks.values(), ledger)
    return Setup(config, members, loaders, tasks)


def existing_ledger(config: Config) -> AbstractContextManager[Ledger | None]:
    """For reading only, and None before the first start."""
    return config.ledger_location.read() if config.ledger_location.has_content() else nullcontext()


def coordinator_identity(config: Config) -> Identity:
    if config.ledger_location.exists() and not config.key_path.exists():
        problem = f"{config.key_path} is missing, and the ledger beside it belongs to that key"
        raise UsageError(f"{problem}; restore it from a backup")
    return Identity.load(config.key_path)


@contextmanager
def claim_state(config: Config) -> Iterator[tuple[Identity, Ledger]]:
    """The key and the ledger, for this process alone."""
    identity = coordinator_identity(config)
    if not config.ledger_location.exists():
        check_watermark(config, None)
    with config.ledger_location.claim() as ledger:
        owner = ledger.owner()
        if owner is None:
            with ledger.transaction():
                ledger.set_owner(identity.id, config.network)
        elif owner.coordinator != identity.id:
            raise UsageError(
                f"the ledger in {config.state} belongs to another key, {owner.coordinator}; restore that key"
            )
        check_watermark(config, ledger)
        yield identity, ledger
