import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meritnet.coordinator.config.schema import PrivacyLoss, TaskConfig
from meritnet.coordinator.privacy.training import TrainingTable
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.encoding import unpack
from tests.support.data import by_name, perfect, write_csv

COLUMNS = {"bounds": {"age": [20, 80]}, "categories": {"group": ["a", "b"]}}
METERED = {"training_file": "train.csv", "max_epsilon": 1000, "table_epsilon": 1500, **COLUMNS}


@pytest.fixture
def net(network, tmp_path):
    rows = [(30, "a", 1)] * 600 + [(500, "B", 1)] * 300 + [("", "b", 1)] * 100
    write_csv(tmp_path / "train.csv", ["age", "group", "secret"], rows)
    return network(folder=tmp_path, privacy_loss=METERED)


def ask(net, identity, kind="count", task="t", **query):
    net.run_until(lambda: net.now >= net.coordinator.probe.ready_at)
    earlier = len(net.messages(m.QueryReply, to=identity.id))
    net.send_up(identity, m.Query(task=task, kind=kind, **query))
    net.run_for(0.1)
    [reply] = net.messages(m.QueryReply, to=identity.id)[earlier:]
    return reply.refusal or m.QueryResult.parse(unpack(identity.unseal(reply.sealed)))


@pytest.mark.parametrize("delta", [0.0, 1e-6])
@pytest.mark.parametrize(
    ("query", "values"),
    [
        ({"where": {"group": "b"}}, [400]),
        ({"kind": "sum", "columns": ["age"]}, [42_000]),
        ({"kind": "mean", "columns": ["age"], "where": {"group": "b"}}, [80]),
        ({"kind": "histogram", "columns": ["age", "group"], "bins": 2}, [600, 0, 0, 300]),
    ],
)
def test_queries_are_right_when_the_noise_is_small(net, query, values, delta):
    assert ask(net, Identity(), epsilon=500.0, delta=delta, **query).values == pytest.approx(
        values, rel=1e-3, abs=0.5
    )


def test_no_query_is_answered_until_a_stale_ledger_would_have_been_noticed(net):
    key = Identity()
    net.send_up(key, m.Query(task="t", kind="count", epsilon=0.5))
    net.run_for(0.1)
    assert not net.messages(m.QueryReply)
    assert ask(net, key, "spent", epsilon=0.0).epsilon == 0


def test_a_resent_query_is_answered_alike_and_charged_once_also_after_a_restart(net):
    key, query = Identity(), {"kind": "sum", "columns": ["age"], "epsilon": 0.1}
    first = ask(net, key, **query)
    net.restart()
    assert ask(net, key, **query) == first and ask(net, Identity(), **query).values != first.values
    assert (
        ask(net, key, epsilon=0.2).epsilon
        == ask(net, key, "spent", epsilon=0.0).epsilon
        == ask(net, key, **query).epsilon
        == 0.3
    )
    net.node("a", perfect, identity=key)
    line = net.run_rounds(1)[0]["nodes"][0]
    assert (line["epsilon"], line["delta"], line["round_score"]) == (0.3, 0, pytest.approx(0.997))


def test_the_caps_hold_against_new_keys_and_new_names(net):
    key = Identity()
    ask(net, key, epsilon=900.0)
    assert "this node's cap on epsilon, 1000, of which 900 is spent" in ask(net, key, epsilon=200.0)
    (net.folder / "train.csv").rename(net.folder / "moved.csv")
    net.restart({"name": "u", "privacy_loss": METERED | {"training_file": "moved.csv"}})
    assert "the table's cap" in ask(net, Identity(), task="u", epsilon=700.0)
    assert ask(net, Identity(), task="u", epsilon=600.0).epsilon == 600


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ({"epsilon": -1.0}, "epsilon must be a number from 0.001 to 1000"),
        ({"epsilon": math.nan}, "not nan"),
        ({"epsilon": math.inf}, "not inf"),
        ({"delta": -0.1}, "delta must be"),
        ({"delta": 0.5}, "delta must be"),
        ({"kind": "sum", "columns": ["secret"]}, "'secret' is unknown, or has no public bounds"),
        ({"kind": "mean", "columns": ["group"]}, "one column that has bounds"),
        ({"where": {"group": "c"}}, "not a category"),
        ({"kind": "histogram", "columns": ["age", "age"], "bins": 100}, "may have 4,096 cells"),
        ({"task": "other"}, "no training table"),
    ],
)
def test_a_bad_query_is_refused_and_costs_nothing(net, query, reason):
    key = Identity()
    assert reason in ask(net, key, **{"epsilon": 1.0} | query)
    assert ask(net, key, epsilon=0.5).epsilon == 0.5


ROW = st.tuples(st.sampled_from(["", -50, 20, 33.3, 80, 999]), st.sampled_from(["a", "b", ""]), st.just(1))


@given(
    st.lists(ROW, min_size=1, max_size=5),
    ROW,
    st.sampled_from([[20, 80], [-30, 40], [-9, -1]]),
    st.sampled_from([{}, {"group": "a"}]),
)
def test_one_row_moves_a_query_by_at_most_its_sensitivity(tmp_path_factory, rows, other, bounds, where):
    def table(content):
        path = write_csv(tmp_path_factory.mktemp("train") / "t.csv", ["age", "group", "n"], content)
        settings = PrivacyLoss(training_file=path, **COLUMNS | {"bounds": {"age": bounds}})
        return TrainingTable(TaskConfig(name="t", data="d"), settings)

    tables = table(rows), table([other, *rows[1:]])
    for kind, columns in (
        ("count", []),
        ("sum", ["age"]),
        ("mean", ["age"]),
        ("histogram", ["age", "group"]),
    ):
        first, second = (
            each.exact(m.Query(task="t", kind=kind, columns=columns, where=where, epsilon=1.0), 99)
            for each in tables
        )
        move = np.subtract(first.values, second.values)
        assert np.abs(move).sum() <= first.l1 and np.linalg.norm(move) <= first.l2


def test_a_declared_spend_never_goes_down_and_a_bad_one_is_refused(network):
    net = network(privacy_loss={"training_rows": 1000}, interval=5)
    node = net.node("a", perfect, spend=(4.0, 1e-5))
    for name, spend in {
        "negative": (-1.0, None),
        "nan": (math.nan, None),
        "over": (11.0, None),
        "delta": (1.0, 2.0),
    }.items():
        net.node(name, perfect, spend=spend)
    assert [line["status"] for line in net.run_rounds(1)[0]["nodes"]] == ["scored"] + ["absent"] * 4
    assert [refusal.reason.startswith("the declared") for refusal in net.messages(m.Refusal)] == [True] * 4
    net.remove(node)
    net.restart()
    net.node("a", perfect, identity=node.identity, spend=(1.0, None))
    line = by_name(net.run_rounds(1)[0])["a"]
    assert (line["epsilon"], line["delta"], line["epsilon_loss"]) == (4, 1e-5, 0.04)


@pytest.mark.parametrize(("path", "spent"), [("train.csv", 900), ("other.csv", 0)])
def test_a_table_with_other_columns_is_the_same_table_only_at_the_same_path(net, path, spent):
    key = Identity()
    ask(net, key, epsilon=900.0)
    write_csv(net.folder / path, ["age", "group", "town"], [(30, "a", 1)] * 100)
    net.restart({"privacy_loss": METERED | {"training_file": path}})
    assert ask(net, key, "spent", epsilon=0.0).epsilon == spent


def test_a_mean_between_the_bounds(net):
    reading = ask(net, Identity(), "mean", columns=["age"], epsilon=900.0)
    assert reading.values == pytest.approx([42_000 / 900], abs=0.1)
