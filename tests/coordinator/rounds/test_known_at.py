"""No label is used before its moment, and a round can wait for revisions."""

import csv

import numpy as np
import polars as pl
import pytest

from meritnet.coordinator import score
from meritnet.protocol.errors import UsageError
from tests.support.data import append, by_name, write_csv

HEADER = ["id", "week", "target", "horizon", "x", "y"]
REPLAY = {"id": "id", "drop": [], "kind": "regression", "time": "week", "known_at": "target"}
LIVE = REPLAY | {"known_at": None, "labels_file": "labels.csv", "settle_after": 100}
CHANGE = 4  # the week from which the labels of two worlds differ
MODELS = {
    "low": lambda rows: rows["x"] + np.sin(rows["x"]),
    "high": lambda rows: rows["x"] + 9 + np.cos(rows["x"]),
}


def day(week):
    return str(np.datetime64("2027-01-02") + 7 * week)


def season(weeks, shift=0):
    """`shift` makes the model `high` the better one, from the labels that are known in the week CHANGE on."""
    return [
        (f"{week}-{ahead}-{x}", day(week), day(week + ahead), ahead, x, x + shift * (week + ahead >= CHANGE))
        for week in weeks
        for ahead in range(3)
        for x in range(20)
    ]


@pytest.fixture
def hub(network, tmp_path_factory):
    def make(rows, **task):
        folder = tmp_path_factory.mktemp("hub")
        write_csv(folder / "data.csv", HEADER, rows)
        net = network(folder=folder, **REPLAY | {"min_nodes": 2} | task)
        for name, model in MODELS.items():
            net.node(name, model)
        return net

    return make


def with_work(rows):
    return [(*row[:5], "" if row[4] == 0 else row[5]) for row in rows]


def answers_until(week, path):
    with path.open(newline="") as file:
        found = {row["id"]: float(row["answer"]) for row in csv.DictReader(file)}
    return {name: answer for name, answer in found.items() if int(name.split("-")[0]) <= week}


def test_a_round_settles_when_the_replay_has_reached_its_last_label(hub):
    net, opened = hub(season(range(6))), []
    for _ in range(6):
        net.run_rounds(1)
        opened.append(net.ledger.rounds.latest("t").number)
        net.restart()
        if len(net.results) == 6:
            break
    assert opened[:3] == [3, 4, 5]
    assert [(one["round"], one["rows"]) for one in net.results] == [(number, 60) for number in range(1, 7)]
    net.audit()


@pytest.mark.parametrize(
    ("known_at", "leaks"), [("target", False), pytest.param("week", True, marks=pytest.mark.long)]
)
def test_later_labels_change_no_earlier_joint_answer(hub, known_at, leaks):
    def answers(shift):
        net = hub(with_work(season(range(6), shift)), known_at=known_at, consensus_file="answers.csv")
        net.run_rounds(1)
        net.restart()
        net.run_to_end()
        return [answers_until(week, net.folder / "answers.csv") for week in (CHANGE, CHANGE + 1)]

    (early, late), (other_early, other_late) = answers(0), answers(9)
    assert len(early) == 3 * (CHANGE + 1)
    assert (early != other_early) == leaks
    assert late != other_late  # the labels of waiting rounds are used as soon as they are known


def test_the_ensemble_of_a_result_is_the_answer_that_was_possible_at_the_time(hub):
    net = hub(season(range(8), 9))
    net.run_to_end()
    errors = [one["ensemble"]["metrics"]["mae"] for one in net.results]
    assert errors[1] < 3 < 8 < errors[CHANGE]  # in that week, all that was known spoke for `low`


@pytest.mark.long
def test_rows_that_are_added_after_the_end_do_not_learn_from_the_future(hub):
    def answers(shift):
        net = hub(with_work(season(range(CHANGE), shift)), consensus_file="answers.csv")
        net.run_rounds(CHANGE)
        more = with_work(season([CHANGE], shift))
        append(net.folder / "data.csv", "".join(",".join(map(str, row)) + "\n" for row in more))
        net.restart()
        net.run_rounds(1)
        net.audit()
        return answers_until(CHANGE, net.folder / "answers.csv")

    assert answers(0) == answers(9)


def test_a_replay_goes_on_until_the_rounds_that_were_asked_for_have_settled(hub):
    net = hub(season(range(8)))
    net.coordinator.tasks["t"].stop_after = 2
    net.run_to_end()
    assert (net.ledger.results.latest(), net.ledger.rounds.latest("t").number) == (2, 4)


@pytest.mark.long
def test_rounds_keep_their_order_if_the_key_is_changed_in_the_middle(hub):
    net = hub(season(range(6)))
    net.run_rounds(1)
    net.restart(REPLAY | {"known_at": "week"})
    net.run_rounds(5)
    assert [one["round"] for one in net.results] == [1, 2, 3, 4, 5, 6]
    net.audit()


@pytest.mark.parametrize("drop", [[], ["target", "horizon"]])
def test_several_horizons_need_known_at(hub, drop):
    with pytest.raises(UsageError, match=r'target. shows several horizons.*Add known_at = "COLUMN"'):
        hub(season(range(4)), known_at=None, drop=drop)


def test_known_at_must_be_comparable_with_the_time(hub):
    with pytest.raises(UsageError, match="both columns must hold dates, or both numbers"):
        hub(season(range(4)), known_at="horizon")


def refunds(wait):
    """One order in five is refunded. `wait` gives the weeks until that is known, from the row and the refund."""
    rows = ((week, x, int(x % 5 == week % 5)) for week in range(6) for x in range(20))
    return [(f"{week}-{x}", day(week), day(week + wait(x, y)), 0, x, y) for week, x, y in rows]


@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_a_known_at_that_gives_the_label_away_is_not_sent(hub, kind):
    rows = refunds(lambda x, refunded: 1 + x % 3 if refunded else 4)
    with pytest.raises(UsageError, match=r"'target' says when each label became known.*`drop`"):
        hub(rows, kind=kind)
    hub(rows, kind=kind, drop=["target"])
    hub(rows, kind=kind, contains_label=["target"])


@pytest.mark.parametrize(
    "rows",
    [
        refunds(lambda x, _: 1 + x % 7 // 2),
        refunds(lambda *_: 4),
        [(*row[:5], row[5] + 1000 * row[3]) for row in season(range(4))],
    ],
    ids=["waits that differ by chance", "one wait", "a total that grows with the horizon"],
)
def test_a_known_at_that_shows_no_secret_is_sent(hub, rows):
    assert "target" in hub(rows).setup.tasks["t"].dataset.features


def test_revisions_count_until_the_round_settles(hub):
    rows = season([0])

    def publish(net, rows, added):
        write_csv(net.folder / "labels.csv", ["id", "y"], [(row[0], row[5] + added) for row in rows])
        net.refresh()

    net = hub([(*row[:5], "") for row in rows], **LIVE, transform="log1p")
    net.run_for(200)
    publish(net, rows, 1)
    net.run_for(60)
    publish(net, rows, 20)
    publish(net, rows[:30], 30)  # a label that leaves the file keeps its latest value
    net.restart()
    net.run_for(30)
    assert not net.results
    net.run_for(30)
    x = np.array([row[4] for row in rows])
    errors = np.log1p(x + np.repeat([30, 20], 30)) - np.log1p(MODELS["low"]({"x": x}))
    assert by_name(net.results[0])["low"]["metrics"]["mae"] == pytest.approx(errors.mean())
    publish(net, rows, 40)
    net.run_for(200)
    assert len(net.results) == 1
    net.audit()


def scored(rows, **options):
    truth = pl.DataFrame(rows, HEADER, orient="row")
    given = {name: model({"x": truth["x"].to_numpy()}) for name, model in MODELS.items()}
    return score(truth, given, label="y", kind="regression", **options)


@pytest.mark.parametrize(("known_at", "leaks"), [("target", False), ("week", True)])
def test_score_does_not_look_ahead_either(tmp_path, known_at, leaks):
    def answers(shift):
        rows = [(*row[:5], None if row[4] == 0 else row[5]) for row in season(range(6), shift)]
        scored(rows, time="week", known_at=known_at, consensus=tmp_path / f"{shift}.csv")
        return answers_until(CHANGE, tmp_path / f"{shift}.csv")

    assert (answers(0) != answers(9)) == leaks


def test_looking_ahead_flatters_the_ensemble():
    rows = season(range(8), 9)
    honest, ahead = (scored(rows, time="week", known_at=one)["ensemble"] for one in ("target", "week"))
    assert honest["metrics"]["mae"] > 1.1 * ahead["metrics"]["mae"]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"time": "week"}, "several horizons.*Add --known-at COLUMN"),
        ({"known_at": "target"}, "needs --time"),
        ({"time": "week", "known_at": "target", "prices": {"low": 1, "high": 2}}, "cannot go with --time"),
    ],
)
def test_score_refuses_what_would_look_ahead(options, problem):
    with pytest.raises(UsageError, match=problem):
        scored(season(range(4)), **options)


def test_stores_and_orders_are_no_horizons(network, tmp_path):
    random = np.random.default_rng(0)
    rows = [
        (day(week), store, day(-store), day(week + int(random.integers(1, 4))), day(week + 1), store % 7)
        for week in range(10)
        for store in range(40)
    ]
    write_csv(tmp_path / "data.csv", ["week", "x", "opened", "due", "ends", "y"], rows)
    net = network(folder=tmp_path, drop=[], kind="regression", time="week")
    net.node("a", lambda batch: batch["x"] % 7)
    assert net.run_rounds(1)[0]["rows"] == 40
