"""`meritnet coordinator`."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from meritnet.cli.broker.local import local_broker, local_port
from meritnet.cli.options import ConnectionOptions
from meritnet.cli.output import print_json, print_result
from meritnet.cli.running import exit_on_signals, run
from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.runtime.daemon import Daemon
from meritnet.coordinator.runtime.setup import Setup, claim_state, existing_ledger, load_setup
from meritnet.coordinator.runtime.watermark import check_watermark
from meritnet.coordinator.tasks.samplers import make_sampler
from meritnet.coordinator.tasks.summary import summarise_task
from meritnet.coordinator.web.process import parse_address
from meritnet.protocol.records.result import Result
from meritnet.protocol.text import counted
from meritnet.protocol.transport.broker import Broker

log = logging.getLogger("meritnet.coordinator")

FEATURES_WARNING = (
    "anyone who can read the broker can read the features of the rows; only labels and answers are secret"
)


def run_coordinator(
    path: Path, connect: ConnectionOptions, rounds: int | None, web: str | None, check: bool, as_json: bool
) -> None:
    exit_on_signals()
    config = load_config(path)
    if connect.network:
        config = config.model_copy(update={"network": connect.checked_network})
    if address := web or config.web:
        parse_address(address)
        config = config.model_copy(update={"web": address})
    broker, port = _choose_broker(config, connect)
    with ExitStack() as stack:
        # An existing state is claimed first. A new one is made only once the data has proved usable.
        claim_now = config.ledger_location.exists() and not check
        claimed = stack.enter_context(claim_state(config)) if claim_now else None
        with existing_ledger(config) as past:
            setup = load_setup(config, past)
            if check:
                check_watermark(config, past)
                _print_check(setup, past, as_json)
                return
        identity, ledger = claimed or stack.enter_context(claim_state(config))
        log.info("coordinator %s on network %r", identity.id, config.network)
        for level, line in _describe(setup, ledger):
            log.log(level, "%s", line)
        if port is not None:
            stack.enter_context(local_broker(port))
        run(Daemon(setup, identity, ledger, broker, partial(_show, as_json=as_json), rounds).run())


def _show(result: Result, as_json: bool) -> None:
    try:
        print_result(result, as_json)
    except BrokenPipeError:
        raise
    except OSError as error:  # a full disk under the output must not stop the rounds
        log.error("cannot print result %d: %s", result.sequence, error.strerror)


def _choose_broker(config: Config, connect: ConnectionOptions) -> tuple[Broker, int | None]:
    """The broker, and its port if it is ours to start."""
    if connect.urls and "broker" in config.model_fields_set:
        log.info("--broker or MERITNET_BROKER is set, so the configuration's `broker` is not used")
    urls = connect.urls or ([config.broker] if isinstance(config.broker, str) else config.broker)
    if (port := local_port(urls[0]) if len(urls) == 1 else None) is not None:
        return Broker.parse(f"mqtt://127.0.0.1:{port}"), port
    tls = {name: path or getattr(config, name) for name, path in connect.tls_files.items()}
    return Broker.parse(urls, **tls), None


def _describe(setup: Setup, ledger: Ledger | None) -> list[tuple[int, str]]:
    lines = []
    for name, task in setup.tasks.items():
        summary = summarise_task(make_sampler(task, ledger))
        lines += [(logging.INFO, summary.heading), *((logging.INFO, f"  {fact}") for fact in summary.facts)]
        lines += [(logging.WARNING, f"{name}: {warning}") for warning in summary.warnings]
    if setup.members:
        stakes = ", paid in proportion to their stakes" if setup.members.stakes else ""
        members = counted(len(setup.members.accounts), "member")
        lines.append((logging.INFO, f"only the {members} may take part{stakes}"))
    return [*lines, (logging.WARNING, FEATURES_WARNING)]


def _print_check(setup: Setup, ledger: Ledger | None, as_json: bool) -> None:
    lines = _describe(setup, ledger)
    if as_json:
        warnings = [line for level, line in lines if level == logging.WARNING]
        offers = [task.offer().model_dump() for task in setup.tasks.values()]
        print_json({"tasks": offers, "warnings": warnings})
    else:
        print("\n".join(f"warning: {line}" if level == logging.WARNING else line for level, line in lines))
