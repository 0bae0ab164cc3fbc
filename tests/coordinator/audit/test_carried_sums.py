"""Audits of what carries over between rounds: the sums behind contribution."""

import zipfile

import pytest

from meritnet.coordinator.ledger import Part
from tests.support.data import TASK, write_config
from tests.support.requests import warmed_up

KEYS = TASK | {"label": "z", "drop": ["y"], "pay_for": "contribution", "interval": 15}


@pytest.fixture
def play(network, tmp_path):
    def play(task=KEYS, restarts=False, folder=tmp_path, **settings):
        write_config(folder, task, **settings)
        net = warmed_up(network(task, folder=folder, settings=settings))
        net.node("copy", net.nodes[0].model)
        for number in range(12):
            net.run_for(9)
            if restarts and number % 3 == 2:
                net.restart()
        net.run_for(3)
        return net

    return play


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    change(files)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ({}, {}),
        ({}, {"keep_answers": 45}),
        ({"reuse": True, "rows": 600}, {"keep_answers": 45}),
    ],
    ids=["whole", "pruned", "reused"],
)
@pytest.mark.long
def test_an_audit_passes_from_every_point_of_a_chain_with_restarts(play, meritnet, task, settings):
    net = play(KEYS | task, restarts=True, **settings)
    assert len(net.results) >= 6
    assert bool(net.ledger.results.pruned_to()) == bool(settings)
    for start in range(1, len(net.results) + 1):
        meritnet("export", "meritnet.toml", f"{start}.zip", "--start", start, "--force")
        ran = meritnet("audit", f"{start}.zip")
        assert ran.status == 0, (start, ran.err)


def test_an_audit_follows_changes_of_what_is_paid_for(network, meritnet, tmp_path):
    task = TASK | {"label": "z", "drop": ["y"]}
    write_config(tmp_path, task)
    net = warmed_up(network(task, folder=tmp_path))
    for pay_for in ("contribution", "skill", "contribution"):
        net.restart(task | {"pay_for": pay_for})
        assert net.run_rounds(3)[-1]["rules"].get("pay_for", "skill") == pay_for
    for start in (1, 4, 7, 10):
        meritnet("export", "meritnet.toml", f"{start}.zip", "--start", start)
        assert meritnet("audit", f"{start}.zip").status == 0


@pytest.mark.long
def test_an_audit_from_the_middle_really_uses_what_came_before(play, meritnet, tmp_path):
    play()
    meritnet("export", "meritnet.toml", "b.zip", "--start", 4)
    rewrite(tmp_path / "b.zip", lambda files: files.pop("before/t/stacking"))
    assert "contribution is published as" in meritnet("audit", "b.zip").err


def test_pruning_leaves_only_what_the_next_rounds_need(play):
    net = play(keep_answers=1)
    net.run_for(15)
    end = net.ledger.results.latest() + 1
    assert len(list(net.ledger.rounds.parts_before("t", end, Part.STACKING))) == 1
