"""The metrics about routes, and the alert rules that read them."""

import re
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from meritnet.coordinator.domain.routes import NETWORK, Quality, Suspension
from meritnet.coordinator.domain.serving_counts import Alert, NodeJobCounts, ServingCounts
from meritnet.coordinator.web.prometheus import render_metrics
from tests.support.processes import ROOT, need

RULES = ROOT / "deploy/prometheus"
NAME = 'a"\\\n} 1'


@pytest.fixture
def samples(network):
    snapshot = network().snapshot()
    snapshot.tasks[0].serving = ServingCounts(
        nodes={"k": NodeJobCounts(fees=70)},
        budget=2.5,
        cost=60,
        held_back=4,
        checks=9,
        checks_left=0,
        alerts={"k": Alert(name=NAME, since=100, evidence="it disagrees")},
        suspended={"s": Suspension(name="acme", since=200, until=300, times=1, evidence="it missed")},
        quality={"feedback": {NETWORK: Quality(8, 2), "k": Quality(0, 0)}, "rounds": {"k": Quality(10, 1)}},
    )
    families = text_string_to_metric_families(render_metrics(snapshot, True).decode())
    return {
        (one.name, *(value for key, value in sorted(one.labels.items()) if key != "task")): one.value
        for family in families
        for one in family.samples
    }


def test_the_metrics_say_which_node_since_when_and_on_what_evidence(samples):
    assert samples.items() >= {
        (("meritnet_node_suspect", "it disagrees", NAME, "k"), 1),
        (("meritnet_node_suspect_since_seconds", "k"), 100),
        (("meritnet_node_suspended", "it missed", "acme", "s"), 1),
        (("meritnet_node_suspended_since_seconds", "s"), 200),
        (("meritnet_node_suspended_until_seconds", "s"), 300),
        (("meritnet_fees_total", "k"), 70),
        (("meritnet_budget_per_row",), 2.5),
        (("meritnet_request_cost_total",), 60),
        (("meritnet_held_back_rows_total",), 4),
        (("meritnet_checks_total",), 9),
        (("meritnet_checks_left",), 0),
        (("meritnet_labelled_rows", "network", "feedback"), 8),
        (("meritnet_mean_loss", "network", "feedback"), 0.25),
        (("meritnet_mean_loss", "k", "rounds"), 0.1),
    }
    assert ("meritnet_mean_loss", "k", "feedback") not in samples


def test_every_metric_that_the_rules_name_is_exported_and_in_the_manual(samples):
    named = set(re.findall(r"meritnet_\w+", (RULES / "alerts.yml").read_text()))
    documented = set(re.findall(r"meritnet_\w+", (ROOT / "docs/dashboard.md").read_text()))
    assert named and named <= {name for name, *_ in samples} & documented


def test_the_rules_fire_when_they_should():
    done = subprocess.run(
        [need("promtool"), "test", "rules", RULES / "alerts_test.yml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
