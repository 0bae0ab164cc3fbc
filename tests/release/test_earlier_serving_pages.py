"""The dashboard over the second release's ledgers, whose requests were rounds."""

import re

import pytest

from tests.coordinator.web.test_serving import fetch
from tests.release.test_earlier_requests import results_of, story, upgraded
from tests.release.test_second_release import DATABASES, unpack


@pytest.mark.parametrize("database", DATABASES)
def test_earlier_requests_show_as_billed_rows_and_never_as_no_rows_and_no_pay(database, tmp_path, request):
    settings = unpack(database, tmp_path, request) | {"members": "members.csv"}
    with upgraded(tmp_path, [one for one in story.tasks(4) if one["name"] == "customers"], settings) as net:
        requests = [one for one in results_of(net)["customers"] if one.carries_only_requests]
        paths = ["/tasks/customers", "/tasks/customers/serving", f"/results/{requests[0].sequence}"]
        task, serving, result = fetch(net, paths)
        billed = net.ledger.requests.total_of_task("customers").answered
    for one in requests:
        row = re.search(rf'<tr data-key="{one.sequence}">.*?</tr>', task, re.DOTALL)[0]
        assert "requests</span>" in row and "<td>0</td>" not in row
    assert billed and f"All time</td><td>{billed:,}</td>" in serving
    assert 'class="figures card" hidden' in result and "carried customers" in result
