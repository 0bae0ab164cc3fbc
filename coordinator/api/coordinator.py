"""`Coordinator`."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from meritnet.coordinator.broker.local import local_broker, local_port
from meritnet.coordinator.config.file import ConfigSource, as_config
from meritnet.coordinator.ledger import Ledger, StorageError
from meritnet.coordinator.runtime.daemon import Daemon
from meritnet.coordinator.runtime.description import describe_setup
from meritnet.coordinator.runtime.exposure import refuse_exposed_customers
from meritnet.coordinator.runtime.live_setup import ConfigFile
from meritnet.coordinator.runtime.setup import Setup, load_setup
from meritnet.coordinator.runtime.state import check_owner, coordinator_identity, existing_ledger, open_state
from meritnet.coordinator.runtime.watermark import check_watermark
from meritnet.coordinator.web.addresses import parse_address
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadOption
from meritnet.protocol.records.result import Result
from meritnet.protocol.text import check_name
from meritnet.protocol.transport.broker import Broker, PathLike

log = logging.getLogger("meritnet.coordinator")

T = TypeVar("T")


class Coordinator:
    """Runs rounds on your data, and publishes what each node has earned.

    `config` is a TOML file's path, or a dict with the same keys. In a dict, a table may also be a pandas or
    Polars frame or a dict of columns, which is read when `run` starts. The other arguments take the place of the
    keys with their names. Raises `MeritnetError` if the configuration is wrong.
    """

    def __init__(
        self,
        config: ConfigSource,
        *,
        broker: str | Sequence[str] | None = None,
        network: str | None = None,
        web: str | None = None,
        ca_file: PathLike | None = None,
        cert_file: PathLike | None = None,
        key_file: PathLike | None = None,
    ) -> None:
        files = {"ca_file": ca_file, "cert_file": cert_file, "key_file": key_file}
        overrides: dict[str, object] = {name: Path(path) for name, path in files.items() if path}
        given = {"broker": broker, "network": network and check_name(network, "the network"), "web": web}
        overrides |= {name: value for name, value in given.items() if value}
        written = as_config(config)
        if broker and "broker" in written.model_fields_set:
            log.info("--broker or MERITNET_BROKER is set, so the configuration's `broker` is not used")
        self._config = settings = written.model_copy(update=overrides)
        self._file = None if isinstance(config, Mapping) else ConfigFile(Path(config), overrides)
        if settings.web:
            parse_address(settings.web)
        self._local_port = local_port(settings.broker)
        if self._local_port is None:
            self._broker = Broker.parse(
                settings.broker, settings.ca_file, settings.cert_file, settings.key_file
            )
        else:
            self._broker = Broker.parse(f"mqtt://127.0.0.1:{self._local_port}")
        self._reload = threading.Event()

    @property
    def id(self) -> str:
        """What nodes and subscribers know it by. Its key is made if there is none."""
        return coordinator_identity(self._config).id

    def reload(self) -> None:
        """Have `run` take up the changes to the configuration file, members and customers. It logs the outcome."""
        self._reload.set()

    async def run(
        self, rounds: int | None = None, *, on_result: Callable[[dict[str, Any]], object] | None = None
    ) -> list[dict[str, Any]]:
        """Run until cancelled, or until every task has settled `rounds` more rounds or can run no more.

        With `rounds`, it returns those results, and any that paid fees meanwhile.
        `on_result` is called with each result as it is published.
        Raises `MeritnetError` if the data cannot be used, or the work cannot go on.
        """
        if rounds is not None and not (isinstance(rounds, int) and rounds >= 1):
            raise BadOption("rounds", "must be a whole number, 1 or more")
        results: list[dict[str, Any]] = []

        def take(result: Result) -> None:
            record = result.to_record()
            if rounds is not None:
                results.append(record)
            if on_result:
                on_result(record)

        await self._wait_for_database()
        with ExitStack() as stack:
            setup, identity, ledger = await _in_thread(partial(self._start, stack))
            await Daemon(setup, identity, ledger, self._broker, take, rounds, self._file, self._reload).run()
        return results

    async def _wait_for_database(self) -> None:
        has_said = False
        while True:
            try:
                await asyncio.to_thread(self._config.ledger_location.exists)
                return
            except StorageError as error:
                if not has_said:
                    log.warning("waiting for the database (%s)", error)
                has_said = True
                await asyncio.sleep(1)

    def _start(self, stack: ExitStack) -> tuple[Setup, Identity, Ledger]:
        config = self._config
        refuse_exposed_customers(config)
        # An existing state is opened first. A new one is made only once the data has proved usable.
        opened = stack.enter_context(open_state(config)) if config.ledger_location.exists() else None
        with existing_ledger(config) as past:
            if opened:
                check_owner(config, opened[0], past)
                check_watermark(config, past)
            setup = load_setup(config, past)
            lines = describe_setup(setup, past)
        identity, ledger = opened or stack.enter_context(open_state(config))
        log.info("coordinator %s on network %r", identity.id, config.network)
        for level, line in lines:
            log.log(level, "%s", line)
        spends_privacy = any(task.rules.private or task.training for task in setup.tasks.values())
        if spends_privacy and ledger.is_replicated() is False:
            log.warning(
                "the database has no synchronous replica: after a failover to a replica that lagged, lost "
                "privacy spends would go unnoticed. Only synchronous replication loses nothing"
            )
        if self._local_port is not None:
            stack.enter_context(local_broker(self._local_port))
        return setup, identity, ledger


async def _in_thread(work: Callable[[], T]) -> T:
    """If it is cancelled, it waits for the thread all the same, so that what that has opened gets closed."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.gather(running, return_exceptions=True)
