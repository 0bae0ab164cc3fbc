"""`meritnet coordinator` and `reload`."""

import gc
import logging
import signal
from functools import partial
from pathlib import Path

from meritnet.cli.options import ConnectionOptions
from meritnet.cli.output import print_json, print_result
from meritnet.cli.running import exit_on_signals, run
from meritnet.coordinator import Coordinator
from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.runtime.control import refusal, send_command
from meritnet.coordinator.runtime.description import describe_setup
from meritnet.coordinator.runtime.exposure import refuse_exposed_customers
from meritnet.coordinator.runtime.setup import load_setup
from meritnet.coordinator.runtime.state import existing_ledger
from meritnet.coordinator.runtime.watermark import check_watermark
from meritnet.coordinator.tasks.loss_process import abandon_losses
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.records.result import Result
from meritnet.protocol.records.signing import Record

log = logging.getLogger("meritnet.coordinator")


def run_coordinator(
    path: Path, connect: ConnectionOptions, rounds: int | None, web: str | None, check: bool, as_json: bool
) -> None:
    exit_on_signals()
    coordinator = Coordinator(
        path, broker=connect.urls, network=connect.network, web=web, **connect.tls_files
    )
    if check:
        given = {"network": connect.network, "broker": connect.urls}
        _check(load_config(path).model_copy(update={key: one for key, one in given.items() if one}), as_json)
        return
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: coordinator.reload())
    gc.freeze()  # the modules stay, and collecting over them would stall rounds
    gc.set_threshold(50_000)  # a large result is that many objects, none of which is garbage
    run(coordinator.run(rounds, on_result=partial(_show, as_json=as_json)), abandon_losses)


def run_reload(path: Path) -> None:
    try:
        state = load_config(path).state
    except UsageError as error:
        raise UsageError(refusal(error)) from None
    if (reply := send_command(state, "reload")) is None:
        raise MeritnetError(
            f"no coordinator is running on {state}; if you have changed `state`, that needs a restart"
        )
    if reply.problem:
        raise UsageError(reply.problem)
    ending = ["rounds that are already open finish under their own rules"]
    print("\n".join(reply.changes + ending if reply.changes else ["nothing has changed"]))


def _show(record: Record, as_json: bool) -> None:
    try:
        if as_json:
            print_json(record)
        else:
            print_result(Result.parse(record))
    except BrokenPipeError:
        raise
    except OSError as error:  # a full disk under the output must not stop the rounds
        log.error("cannot print result %d: %s", record["sequence"], error.strerror)


def _check(config: Config, as_json: bool) -> None:
    refuse_exposed_customers(config)
    with existing_ledger(config) as ledger:
        setup = load_setup(config, ledger)
        check_watermark(config, ledger)
        lines = describe_setup(setup, ledger)
    if as_json:
        warnings = [line for level, line in lines if level == logging.WARNING]
        print_json(
            {
                "tasks": [task.offer(setup.config.max_packet).model_dump() for task in setup.tasks.values()],
                "warnings": warnings,
            }
        )
    else:
        print("\n".join(f"warning: {line}" if level == logging.WARNING else line for level, line in lines))
