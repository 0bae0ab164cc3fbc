"""The tables of members and of customers: which keys may take part, and on what terms."""

import difflib
import math
import re
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import check_id
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, quoted
from meritnet.protocol.wire.classes import class_key
from meritnet.tables.reader import read_table
from meritnet.tables.source import Source
from meritnet.tables.table import ReadOptions, Table

_YES = ("true", "yes", "1")


@dataclass(frozen=True)
class Members:
    accounts: dict[str, str | None]  # by id, for every member
    stakes: dict[str, float] | None

    def shared_accounts(self) -> list[list[str]]:
        """The keys of each account that has several."""
        keys: dict[str | None, list[str]] = {}
        for node, account in sorted(self.accounts.items()):
            keys.setdefault(account, []).append(node)
        return [nodes for account, nodes in keys.items() if account and len(nodes) > 1]


@dataclass(frozen=True)
class Customers:
    accounts: dict[str, str | None]  # by id, for every customer
    quotas: dict[str, int]  # rows a day, for those that have a limit of their own
    believed: frozenset[str]  # those whose feedback is taken


def load_members(path: Source) -> Members:
    table, accounts, stake = _read_parties(path, "members", limits.MAX_NODES, "stake", ())
    if stake is None:
        return Members(accounts, None)
    amounts = table.series(stake).cast(pl.Float64, strict=False)
    for row, amount in enumerate(amounts):
        if amount is None or not math.isfinite(amount) or amount < 0:
            raise table.origin.error(row, stake, "a stake must be a number, 0 or more")
    return Members(accounts, dict(zip(accounts, amounts, strict=True)))


def load_customers(path: Source) -> Customers:
    table, accounts, quota = _read_parties(
        path, "customers", limits.MAX_CUSTOMERS, "rows_per_day", ("quota", "limit", "rows")
    )
    quotas = {}
    for row, (customer, cell) in enumerate(zip(accounts, table.series(quota), strict=True) if quota else ()):
        if cell is None:
            continue
        if not re.fullmatch(r"[0-9]{1,15}(\.0)?", cell.strip()):
            problem = "must be a whole number such as 5000, or be empty for no quota of its own"
            raise table.origin.error(row, quota, f"{quoted(cell)} {problem}")
        quotas[customer] = int(float(cell))
    return Customers(accounts, quotas, _believed(table, accounts))


def _believed(table: Table, customers: Collection[str]) -> frozenset[str]:
    if (column := table.match("feedback")) is None:
        for name in difflib.get_close_matches("feedback", map(fold, table.columns), 1, cutoff=0.82):
            raise table.error(f"name the column 'feedback', not {quoted(name)}")
        return frozenset()
    cells = [class_key(cell or "false") for cell in table.series(column)]
    for row, cell in enumerate(cells):
        if cell not in (*_YES, "false", "no", "0"):
            raise table.origin.error(
                row, column, f"{quoted(cell)} must be true or false, or be empty for false"
            )
    return frozenset(one for one, cell in zip(customers, cells, strict=True) if cell in _YES)


def _read_parties(
    path: Source, parties: str, most: int, amount: str, synonyms: Collection[str]
) -> tuple[Table, dict[str, str | None], str | None]:
    """The table, the account of each id, and the column of `amount` if any row fills it."""
    text = ["id", "account", "name", "rows_per_day", "feedback"]
    table = read_table(path, ReadOptions(text=text, labels=["stake"], labels_only=True))
    column = table.find("id", f"{parties}' ids (put the line `id` above them)")
    if not 0 < len(table) <= most:
        raise UsageError(f"{path} must list 1 to {most:,} {parties}, and lists {len(table):,}")
    ids: dict[str, None] = {}
    for row, text in enumerate(table.series(column)):
        party = check_id(text or "", table.origin.of(row, column))
        if party in ids:
            raise table.origin.error(row, column, f"this {parties[:-1]} is listed twice")
        ids[party] = None
    # A misspelt name must not silently drop the stakes, quotas or accounts.
    absent = [name for name in (amount, "account") if table.match(name) is None]
    for name in table.columns:
        spelt = amount if fold(name) in synonyms else fold(name)
        if meant := difflib.get_close_matches(spelt, absent, 1, cutoff=0.82):
            raise UsageError(f"{path}: name the column {quoted(meant[0])}, not {quoted(name)}")
    account, amounts = table.match("account"), table.match(amount)
    accounts = dict(zip(ids, table.series(account) if account else [None] * len(ids), strict=True))
    return table, accounts, amounts if amounts and table.series(amounts).count() else None
