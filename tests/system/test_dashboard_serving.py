"""The page of serving in a browser, behind nginx, with real nodes and a real customer."""

import asyncio
import json

import pytest
from playwright.sync_api import expect

from meritnet.protocol import ask
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError
from tests.support.browser import address_of, behind_nginx, chromium, get
from tests.support.data import TASK, write_config, write_csv, write_task

ACCOUNT = "<b>Acme</b> & sons"
MODEL = "def predict(batch):\n    return batch['x'] % 2 ^ (batch['x'] % 9 == 0)\n"
ROWS = list(range(7_654_320, 7_654_340))
expect.set_options(timeout=60_000)


@pytest.mark.long
def test_everyone_sees_the_service_and_only_the_operators_link_shows_the_customers(
    processes, tmp_path, mosquitto
):
    customer = Identity.load(key := tmp_path / "customer.key").id
    write_task(tmp_path / "data.csv", 2_000)
    write_csv(tmp_path / "customers.csv", ["id", "account", "rows_per_day"], [[customer, ACCOUNT, 30]])
    (tmp_path / "model.py").write_text(MODEL)
    task = {
        "customers": "customers.csv",
        "budget_per_row": 4,
        "check_share": 0,
        "rows": 200,
        "interval": 10**6,
    }
    write_config(tmp_path, TASK | task, broker=mosquitto.url, web="0")
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    processes.meritnet("node", "model.py", "--name", "W" * 64, "--price", 3, "--broker", mosquitto.url)
    site = behind_nginx(processes, direct := address_of(coordinator))
    link = json.loads((tmp_path / "state/dashboard.json").read_text())["link"].replace(direct, site)
    coordinator.says("customers' rows go to")

    def send():
        return asyncio.run(ask({"x": ROWS}, task="t", key=key, broker=mosquitto.url))

    send()
    with pytest.raises(MeritnetError, match="quota"):
        send()
    coordinator.results(2)  # the round, and the fees
    with chromium() as browser:
        page, errors = browser.new_page(), []
        page.on("console", lambda message: errors.append(message.text))
        page.goto(site + "/")
        page.get_by_role("link", name="Serving customers").click()
        expect(page.locator("#requests .figures dd")).to_have_text(["1", "20", "1"])
        expect(page.locator("#refusals td")).to_have_text(["The day's quota of rows was used up", "1"])
        money = ["All time", "20", "60", "3.000", "75.0%"]
        expect(page.locator("#cost tr:last-child td")).to_have_text(money)
        expect(page.locator("#route tbody")).to_contain_text("100.0%")
        expect(page.locator("#curve .legend")).to_contain_text("today's budget, 4")
        expect(page.locator("#customers")).to_contain_text("1 customer in")
        assert customer[:8] not in page.content() and "Acme" not in page.content()
        assert get(link + "x")[0] == 403

        page.goto(link)
        assert page.url == site + "/" and page.evaluate("document.cookie") == ""
        assert [cookie["path"] for cookie in page.context.cookies()] == ["/meritnet"]
        page.get_by_role("link", name="Serving customers").click()
        expect(page.locator("#customers td")).to_have_text(
            [f"{ACCOUNT} {customer[:8]}", "20", "60", "20", "60", "0"]
        )
        assert "7654320" not in page.content()
        for width in (360, 830, 1280):
            page.set_viewport_size({"width": width, "height": 600})
            boxes = page.locator("html, .scroll")
            assert boxes.evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)"), width

        page.locator("#route a.name").click()
        expect(page.locator("#serving .steps b")).to_have_text(["60", "60"])
        expect(page.locator("#serving")).to_contain_text("20 rows × 3")
        page.goto(site + "/tasks/t")
        expect(page.locator("#rounds tbody tr").first).to_contain_text("60")
        assert errors == []

    coordinator.stop()
    direct = address_of(processes.meritnet("coordinator", "meritnet.toml"))
    operator = {"Authorization": "Bearer " + link.split("=")[1]}
    view = json.loads(get(direct + "/api/tasks/t/serving", **operator)[1])
    assert (view["billed"]["ever"]["cost"], view["paid"]["paid"]) == (60, 60)
    assert view["customers"]["items"][0]["account"] == ACCOUNT
