"""What nodes spend: declared in their answers, or metered query by query."""

from decimal import Decimal

from meritnet.coordinator.domain.privacy import Spend
from meritnet.coordinator.domain.rules import LossRules
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.privacy import noise
from meritnet.coordinator.privacy.training import TrainingTable
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.encoding import digest, pack
from meritnet.protocol.wire.messages import Answer, Query, QueryResult

_EVERYONE = ""  # the table's own total is kept as one more spender's


def charge_declared_spend(
    ledger: Ledger, task: str, node: str, answer: Answer, rules: LossRules
) -> Spend | None:
    """What a key has once declared for a task can only rise."""
    if answer.epsilon is None:
        if answer.delta is not None:
            raise BadMessage("it declares a delta without an epsilon")
        return None
    _check_range("the declared epsilon", answer.epsilon, 0, rules.max_epsilon)
    _check_range("the declared delta", answer.delta or 0.0, 0, 1)
    before = ledger.spends.spend(f"task {task}", node)
    spend = before.at_least(answer.epsilon, answer.delta or 0.0)
    if spend != before:
        ledger.spends.set_spend(f"task {task}", node, spend)
    return spend


def open_table_account(ledger: Ledger, table: TrainingTable) -> str:
    """The account for spends on a table. It is made if need be, so the caller holds a transaction.

    A table is recognised by its path or by its columns, so that changing one of them refills no budget.
    """
    known, columns = ledger.spends.training_tables(), set(table.header)
    matches = (n for n, path, old in known if path == table.source or columns <= {*old} or columns >= {*old})
    number = next(matches, len(known) + 1)
    if (number, table.source, table.header) not in known:
        ledger.spends.set_training_table(number, table.source, table.header)
    return f"table {number}"


def answer_query(
    ledger: Ledger, table: TrainingTable, node: str, query: Query, max_cells: int
) -> QueryResult:
    """Charged and stored. The caller commits before it sends."""
    store, account, settings = ledger.spends, open_table_account(ledger, table), table.settings
    before = store.spend(account, node)
    if query.kind == "spent":
        return QueryResult(values=[], epsilon=before.epsilon, delta=before.delta)
    # The bounds and categories are part of a query's meaning, so they are hashed with it.
    asked = query.model_dump(exclude={"task", "where"})
    meaning = [asked, sorted(query.where.items()), settings.bounds, settings.categories]
    query_hash = digest(pack(meaning))
    if (earlier := store.reading(account, node, query_hash)) is not None:
        return QueryResult(values=earlier, epsilon=before.epsilon, delta=before.delta)
    _check_range("epsilon", query.epsilon, limits.MIN_QUERY_EPSILON, settings.max_epsilon)
    if query.delta:
        _check_range("delta", query.delta, limits.MIN_QUERY_DELTA, settings.max_delta)
    own = _charged(before, query, Spend(settings.max_epsilon, settings.max_delta), "this node's")
    table_cap = Spend(settings.table_epsilon, settings.table_delta)
    total = _charged(store.spend(account, _EVERYONE), query, table_cap, "the table's")
    exact = table.exact(query, max_cells)
    if query.delta:
        scale = noise.gaussian_scale(float(exact.l2), noise.rho_of(query.epsilon, query.delta))
        noised = noise.add_gaussian(exact.values, scale)
    else:
        noised = noise.add_laplace(exact.values, exact.l1, query.epsilon)
    reading = QueryResult(values=table.interpret(query, noised), epsilon=own.epsilon, delta=own.delta)
    store.set_spend(account, node, own)
    store.set_spend(account, _EVERYONE, total)
    store.add_reading(account, node, query_hash, reading.values)
    return reading


def _check_range(what: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:  # NaN fails too
        raise BadMessage(f"{what} must be a number from {least:g} to {most:g}, not {value:g}")


def _charged(before: Spend, query: Query, cap: Spend, whose: str) -> Spend:
    def plus(spent: float, asked: float) -> float:
        return float(Decimal(repr(spent)) + Decimal(repr(asked)))  # so that ten tenths are one

    after = Spend(plus(before.epsilon, query.epsilon), plus(before.delta, query.delta))
    for name in ("epsilon", "delta"):
        if getattr(after, name) > getattr(cap, name):
            most, spent = getattr(cap, name), getattr(before, name)
            raise BadMessage(f"it would pass {whose} cap on {name}, {most:g}, of which {spent:g} is spent")
    return after
