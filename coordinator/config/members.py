"""The members file: which nodes may take part, and with what stake."""

import math
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import check_id
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.tables.reader import read_table
from meritnet.tables.table import ReadOptions


@dataclass(frozen=True)
class Members:
    accounts: dict[str, str | None]  # by id, for every member
    stakes: dict[str, float] | None


def load_members(path: Path) -> Members:
    table = read_table(path, ReadOptions(text=["id", "account", "name"], labels=["stake"]))
    column = table.find("id", "members' ids (put the line `id` above them)")
    if not 0 < len(table) <= limits.MAX_NODES:
        raise UsageError(f"{path} must list 1 to {limits.MAX_NODES:,} members, and lists {len(table):,}")
    ids: dict[str, None] = {}
    for row, text in enumerate(table.series(column)):
        node = check_id(text or "", table.origin.of(row, column))
        if node in ids:
            raise UsageError(f"{table.origin.of(row, column)}: this member is listed twice")
        ids[node] = None
    account, stake = table.match("account"), table.match("stake")
    for name in table.columns:
        if name not in (account, stake) and name.casefold() in ("stakes", "accounts"):
            raise UsageError(f"{path}: name the column {quoted(name[:-1].casefold())}, not {quoted(name)}")
    accounts = dict(zip(ids, table.series(account) if account else [None] * len(ids), strict=True))
    if stake is None or table.series(stake).null_count() == len(table):
        return Members(accounts, None)
    amounts = table.series(stake).cast(pl.Float64, strict=False)
    for row, amount in enumerate(amounts):
        if amount is None or not math.isfinite(amount) or amount < 0:
            raise UsageError(f"{table.origin.of(row, stake)}: a stake must be a number, 0 or more")
    return Members(accounts, dict(zip(ids, amounts, strict=True)))
