"""`meritnet tasks`."""

import asyncio
import logging
import shlex
from pathlib import Path

from meritnet.cli.options import ClientOptions
from meritnet.cli.output import align, print_json
from meritnet.cli.progress import progress_bar
from meritnet.cli.running import run
from meritnet.coordinator.scoring.scorer import LOSS
from meritnet.node.downloader import RowDownloader
from meritnet.node.saving import save_batch
from meritnet.protocol.clients.catalogue import fetch_catalogues
from meritnet.protocol.clients.keys import default_key_path
from meritnet.protocol.clients.public_data import PublicDataClient, refuse_to_overwrite, save_public_data
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.text import counted, duration, listed, printable, quoted, short
from meritnet.protocol.wire import messages as m

log = logging.getLogger("meritnet.tasks")

SHOWN_COLUMNS = 50


def run_tasks(
    connect: ClientOptions,
    folder: Path | None,
    download: Path | None,
    key: Path | None,
    name: str | None,
    as_json: bool,
) -> None:
    identity = _member(key or (default_key_path(name) if name else None)) if folder else None

    async def browse() -> None:
        client = await fetch_catalogues(connect.broker(), connect.checked_network, connect.trust())
        for task in client.tasks():
            if as_json:
                print_json(task.to_record())
            else:
                print(_describe(*task), flush=True)
        if download is not None:
            await _download(connect, client.catalogues, download)
        if folder is not None:
            await _save(connect, list(client.catalogues), folder, identity)

    run(browse())


def _member(path: Path | None) -> Identity | None:
    if path and not path.is_file():
        raise UsageError(f"there is no key in {path}; give the --key or --name that your node runs with")
    return Identity.load(path) if path else None


async def _download(connect: ClientOptions, catalogues: dict[str, m.Catalogue], folder: Path) -> None:
    offers = [
        (party, offer.name, offer.public_data)
        for party in catalogues
        for offer in catalogues[party].tasks
        if offer.public_data
    ]
    if not offers:
        raise MeritnetError("no task has public data; its operator can offer some with the key `public_data`")
    for coordinator, task, offer in offers:
        path = (folder / short(coordinator) if len(catalogues) > 1 else folder) / f"{task}.{offer.format}"
        refuse_to_overwrite(path, offer)
        client = PublicDataClient(connect.checked_network, coordinator, task, offer)
        with progress_bar(task, offer.size) as show:
            async with client.connect(connect.broker(), quiet=True) as connection:
                while client.content is None:
                    await client.exchange(connection)
                    show(client.received)
        save_public_data(path, client.content, offer)
        trial = f"meritnet node MODEL --try {shlex.quote(str(path))}"
        rows = counted(offer.rows, "labelled row")
        log.info("saved %s of %s in %s; to score a model on them: %s", rows, task, path, trial)


async def _save(
    connect: ClientOptions, coordinators: list[str], folder: Path, identity: Identity | None
) -> None:
    downloader = RowDownloader(connect.checked_network, coordinators, identity)
    async with downloader.connect(connect.broker(), quiet=True) as connection:
        while not downloader.done:
            await downloader.exchange(connection)
    if not (downloader.batches or downloader.refusals):
        reasons = "; ".join(f"{task}: {reason}" for task, reason in downloader.reasons.items())
        raise MeritnetError(
            f"no round is open and no more are to come, so there are no rows to save ({reasons})"
        )
    for (coordinator, number), batch in downloader.batches:
        place = folder / short(coordinator) if len(coordinators) > 1 else folder
        path = await asyncio.to_thread(save_batch, batch, place, f"{batch.task}-{number}")
        log.info("saved the %s of %s round %d in %s", counted(len(batch), "row"), batch.task, number, path)
    if refusals := downloader.refusals:
        why = (
            next(iter(refusals.values()))
            if identity
            else "give your node's key, with --key FILE or --name NAME"
        )
        raise MeritnetError(f"only members can read the rows of {listed(refusals)}: {why}")


def _describe(coordinator: str, offer: m.TaskOffer, status: m.TaskStatus) -> str:
    paid_by = " and ".join("the operator's own loss" if name == LOSS else name for name in offer.pay_by)
    paid_by += ", for contribution" if offer.pay_for == "contribution" else ""
    times = counted(offer.revisions or 0, "time")
    progress = f"round {status.round} is open" if status.open else f"{counted(status.round, 'round')} so far"
    progress += f"; no more for now: {status.ended}" if status.ended else ""
    progress += f"; {status.waiting}" if status.waiting else ""
    pace = f"at most every {duration(offer.interval)}" if offer.interval else "back to back"
    deadline = "until the closing time" if offer.runs_to_closing else duration(offer.deadline)
    facts = [
        ("about", printable(offer.description or "", 2000)),
        ("coordinator", coordinator + (" (members only)" if offer.members_only else "")),
        ("predict", printable(offer.predict or "", 2000)),
        (
            "rounds",
            f"{counted(offer.rows, 'row')}, {pace}, with {deadline} to answer; {progress}",
        ),
        ("opens at", printable(offer.opens_at or "")),
        ("closes at", printable(offer.closes_at or "")),
        ("revisions", f"an answer may be replaced {times}, with --revise" if offer.revisions else ""),
        ("reward", f"{offer.reward:,} a round, by {paid_by}"),
        ("customers", _describe_customers(offer.requests) if offer.requests else ""),
        ("private scores", _settings(offer.private_scores)),
        ("privacy loss", _settings(offer.privacy_loss)),
        ("training table", _describe_training(offer.training) if offer.training else ""),
        ("public data", _describe_public_data(offer.public_data) if offer.public_data else ""),
        ("ids", "the data's own" if offer.share_ids else "opaque, and new every round"),
    ]
    columns = []
    for column in offer.columns[:SHOWN_COLUMNS]:
        shape = f", shape {tuple(column.shape)}" if column.shape else ""
        columns.append([printable(column.name, 60), printable(column.type, 20) + shape])
    if len(offer.columns) > SHOWN_COLUMNS:
        columns.append([f"and {len(offer.columns) - SHOWN_COLUMNS:,} more", "--json lists all"])
    known = align([fact for fact in facts if fact[1]], left={0, 1})
    lines = [f"{offer.name}: {printable(offer.kind)}", *known, "  columns"]
    return "\n".join([*lines, *(f"  {line}" for line in align(columns, left={0, 1})), ""])


def _settings(values: dict[str, float] | None) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in (values or {}).items())


def _describe_customers(offer: m.RequestOffer) -> str:
    who = "anyone" if offer.anyone else "the keys that its operator has listed"
    return f"{who} may use `meritnet ask`, for {counted(offer.rows_per_day, 'row')} a day in all"


def _describe_training(offer: m.TrainingOffer) -> str:
    return f"{counted(offer.rows, 'row')} of {listed([*offer.bounds, *offer.categories], 30)}"


def _describe_public_data(offer: m.PublicOffer) -> str:
    label = offer.settings.label
    rows = f"{counted(offer.rows, 'row')} with the label {quoted(label) if isinstance(label, str) else listed(label)}"
    return f"{rows}; --download FOLDER saves them"
