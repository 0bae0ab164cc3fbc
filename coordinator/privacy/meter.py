"""What nodes spend: declared in their answers, or metered query by query."""

from decimal import Decimal

from meritnet.coordinator.domain.rules import LossRules
from meritnet.coordinator.ledger.spends import SpendStore
from meritnet.coordinator.privacy import noise
from meritnet.coordinator.privacy.training import TrainingTable
from meritnet.coordinator.scoring.pay.losses import Spend
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.encoding import digest, pack
from meritnet.protocol.wire.messages import Answer, Query, Reading

_EVERYONE = ""  # the table's own total is kept as one more spender's


def declared_spend(store: SpendStore, task: str, node: str, answer: Answer, rules: LossRules) -> Spend | None:
    """Records it. What a key has once declared for a task can only rise."""
    if answer.epsilon is None:
        if answer.delta is not None:
            raise BadMessage("it declares a delta without an epsilon")
        return None
    _check_range("the declared epsilon", answer.epsilon, 0, rules.max_epsilon)
    _check_range("the declared delta", answer.delta or 0.0, 0, 1)
    before = store.spend(f"task {task}", node)
    spend = Spend(max(before.epsilon, answer.epsilon), max(before.delta, answer.delta or 0.0))
    if spend != before:
        store.set_spend(f"task {task}", node, spend)
    return spend


def read_meter(store: SpendStore, table: TrainingTable, node: str, query: Query, max_cells: int) -> Reading:
    """Charged and stored. The caller commits before it sends."""
    account, settings = store.table_account(table.source, table.header), table.settings
    before = store.spend(account, node)
    if query.kind == "spent":
        return Reading(values=[], epsilon=before.epsilon, delta=before.delta)
    # With the public bounds in it: under other ones, the same words are another query.
    meaning = [
        query.model_dump(exclude={"task", "where"}),
        sorted(query.where.items()),
        settings.bounds,
        settings.categories,
    ]
    query_hash = digest(pack(meaning))
    if (earlier := store.reading(account, node, query_hash)) is not None:
        return Reading(values=earlier, epsilon=before.epsilon, delta=before.delta)
    _check_range("epsilon", query.epsilon, limits.MIN_QUERY_EPSILON, settings.max_epsilon)
    if query.delta:
        _check_range("delta", query.delta, limits.MIN_QUERY_DELTA, settings.max_delta)
    own = _charged(before, query, Spend(settings.max_epsilon, settings.max_delta), "this node's")
    total = _charged(
        store.spend(account, _EVERYONE),
        query,
        Spend(settings.table_epsilon, settings.table_delta),
        "the table's",
    )
    exact = table.exact(query, max_cells)
    if query.delta:
        noised = noise.add_gaussian(
            exact.values, noise.gaussian_scale(float(exact.l2), noise.rho_of(query.epsilon, query.delta))
        )
    else:
        noised = noise.add_laplace(exact.values, exact.l1, query.epsilon)
    reading = Reading(values=table.interpret(query, noised), epsilon=own.epsilon, delta=own.delta)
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
            raise BadMessage(
                f"it would pass {whose} cap on {name}, {getattr(cap, name):g}, of which "
                f"{getattr(before, name):g} is spent"
            )
    return after
