"""The tables of members and of customers: which keys may take part, and on what terms."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import check_id
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, quoted
from meritnet.tables.reader import read_table
from meritnet.tables.table import ReadOptions, Table


@dataclass(frozen=True)
class Members:
    accounts: dict[str, str | None]  # by id, for every member
    stakes: dict[str, float] | None


@dataclass(frozen=True)
class Customers:
    accounts: dict[str, str | None]  # by id, for every customer
    quotas: dict[str, int]  # rows a day, for those that have a limit of their own


def load_members(path: Path) -> Members:
    table, accounts, stake = _read_parties(path, "members", limits.MAX_NODES, "stake", ("stakes",))
    if stake is None:
        return Members(accounts, None)
    amounts = table.series(stake).cast(pl.Float64, strict=False)
    for row, amount in enumerate(amounts):
        if amount is None or not math.isfinite(amount) or amount < 0:
            raise UsageError(f"{table.origin.of(row, stake)}: a stake must be a number, 0 or more")
    return Members(accounts, dict(zip(accounts, amounts, strict=True)))


def load_customers(path: Path) -> Customers:
    slips = ("rows per day", "rows-per-day", "rows_a_day", "quota", "rows")
    table, accounts, quota = _read_parties(path, "customers", limits.MAX_CUSTOMERS, "rows_per_day", slips)
    if quota is None:
        return Customers(accounts, {})
    cells, quotas = table.series(quota), {}
    for row, (customer, rows) in enumerate(zip(accounts, cells.cast(pl.Float64, strict=False), strict=True)):
        if cells[row] is None:
            continue
        if rows is None or rows < 0 or not rows.is_integer():
            raise UsageError(
                f"{table.origin.of(row, quota)}: it must be a whole number, 0 or more, or be empty"
            )
        quotas[customer] = int(rows)
    return Customers(accounts, quotas)


def _read_parties(
    path: Path, parties: str, most: int, amount: str, slips: Collection[str]
) -> tuple[Table, dict[str, str | None], str | None]:
    """The table, the account of each id, and the column of `amount` if any row fills it."""
    table = read_table(path, ReadOptions(text=["id", "account", "name"], labels=[amount]))
    column = table.find("id", f"{parties}' ids (put the line `id` above them)")
    if not 0 < len(table) <= most:
        raise UsageError(f"{path} must list 1 to {most:,} {parties}, and lists {len(table):,}")
    ids: dict[str, None] = {}
    for row, text in enumerate(table.series(column)):
        party = check_id(text or "", table.origin.of(row, column))
        if party in ids:
            raise UsageError(f"{table.origin.of(row, column)}: this {parties[:-1]} is listed twice")
        ids[party] = None
    meant = dict.fromkeys(slips, amount) | {"accounts": "account"}
    for name in table.columns:
        if fold(name) in meant:
            raise UsageError(f"{path}: name the column {quoted(meant[fold(name)])}, not {quoted(name)}")
    account, amounts = table.match("account"), table.match(amount)
    accounts = dict(zip(ids, table.series(account) if account else [None] * len(ids), strict=True))
    return table, accounts, amounts if amounts and table.series(amounts).count() else None
