"""`meritnet members`."""

import logging
from pathlib import Path
from typing import NamedTuple

from meritnet.cli.output import align, print_json
from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.config.member_edits import add_member, remove_member
from meritnet.coordinator.config.members import Members, load_members
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.runtime.control import send_command
from meritnet.coordinator.runtime.state import existing_ledger
from meritnet.protocol.crypto.identity import check_id
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.text import duration, printable

log = logging.getLogger("meritnet.members")


class MemberRow(NamedTuple):
    """Its fields are the keys that `members list --json` prints."""

    id: str
    name: str | None
    member: bool
    stake: float | None
    account: str | None
    live: bool | None  # None if no coordinator can say
    asked_seconds_ago: int | None


def run_members(
    path: Path, action: str, node: str | None, stake: float | None, account: str | None, as_json: bool
) -> None:
    if action not in ("list", "add", "remove") or (node is None) != (action == "list"):
        raise UsageError("after the configuration, give one of: list, add ID, remove ID")
    if action != "add" and (stake, account) != (None, None):
        raise UsageError("--stake and --account go with add")
    config = load_config(path)
    if not isinstance(config.members, Path):
        way_out = 'to admit only some, first put members = "members.csv" above its first [[task]]'
        way_out += ", then add a member, and reload"
        raise UsageError(f"{path} has no table of `members`, so any node may take part; {way_out}")
    if node is None:
        _list(config, config.members, as_json)
        return
    if action == "add":
        add_member(config.members, check_id(node, "the member"), stake, account)
    else:
        remove_member(config.members, check_id(node, "the member"))
    if (reply := send_command(config.state, "members")) is None:
        print(f"{config.members} is saved; no coordinator is running, and it takes this up when it starts")
    elif reply.problem:
        raise MeritnetError(f"{config.members} is saved, but {reply.problem}")
    else:
        print("\n".join(reply.changes or ["nothing has changed in the running coordinator"]))


def _list(config: Config, path: Path, as_json: bool) -> None:
    members = load_members(path) if path.exists() else Members({}, None)
    reply = send_command(config.state, "keys")
    if (keys := reply.keys if reply else None) is None:
        cause = "this coordinator is not the leader just now" if reply else "no coordinator is running"
        log.info("%s, so it is not known who is online or has asked to join", cause)
    known = {key.id: key for key in keys or ()}
    rows = []
    with existing_ledger(config) as ledger:
        for node in dict.fromkeys([*members.accounts, *known]):
            key = known.get(node)
            named = key or (ledger.results.latest_line(node) if ledger else None)
            asked_ago = key.asked_ago if key else None
            row = MemberRow(
                id=node,
                name=named.name if named else None,
                member=node in members.accounts,
                stake=(members.stakes or {}).get(node),
                account=members.accounts.get(node),
                live=None if keys is None else key is not None and asked_ago is None,
                asked_seconds_ago=None if asked_ago is None else round(asked_ago),
            )
            rows.append(row)
    if as_json:
        for row in rows:
            print_json(row._asdict())
    else:
        table = [["id", "name", "stake", "account", ""], *map(_cells, rows)]
        print("\n".join(align(table, left={0, 1, 3, 4})))


def _cells(row: MemberRow) -> list[str]:
    state = {True: "online", False: "offline", None: ""}[row.live]
    if row.asked_seconds_ago is not None:
        state = f"asked to join {duration(row.asked_seconds_ago)} ago"
    elif not row.member:
        state += ", but not in the table; add it, or run `meritnet reload` to shut it out"
    stake = "" if row.stake is None else f"{row.stake:g}"
    return [row.id, printable(row.name or ""), stake, printable(row.account or "", 100), state]
