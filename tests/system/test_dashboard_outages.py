"""Pages that stay open while real coordinators and brokers stop, freeze and take over."""

import re
import shutil
import signal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from meritnet.coordinator.broker.local import free_port, is_listening
from tests.support.browser import address_of, checked_page, chromium, get
from tests.support.data import TASK, write_config, write_task
from tests.support.deployment import MODELS, Secured
from tests.support.processes import wait_for

expect.set_options(timeout=60_000)

RECORD_BANNERS = """() => {
    const banner = document.getElementById("outage");
    window.banners = [];
    new MutationObserver(() => banners.push(banner.textContent))
        .observe(banner, {subtree: true, childList: true, characterData: true});
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, tmp_path):
    write_task(tmp_path / "data.csv", 50_000)
    (tmp_path / "models.py").write_text(MODELS)
    with checked_page(browser) as opened:
        yield opened


def age_in(text):
    return int(re.search(r"The figures are (\d+) seconds? old", text)[1])


def test_a_restart_does_not_blame_the_broker_and_the_age_outlasts_one(page, processes, mosquitto, tmp_path):
    port = free_port()
    write_config(tmp_path, TASK | {"interval": 1}, broker=mosquitto.url, web=str(port))
    processes.meritnet("node", "models.py:perfect", "--broker", mosquitto.url)
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    coordinator.results(1)
    page.goto(address_of(coordinator))
    page.evaluate(RECORD_BANNERS)
    banner = page.locator("#outage")

    def restart(meanwhile=lambda: None):
        coordinator.kill()
        expect(banner).to_contain_text("cannot be reached")
        wait_for(lambda: not is_listening(port))
        meanwhile()
        return processes.meritnet("coordinator", "meritnet.toml")

    # The broker is held for a moment, so that the page is sure to see the coordinator before it has connected.
    coordinator = restart(lambda: mosquitto.process.popen.send_signal(signal.SIGSTOP))
    expect(banner).to_contain_text("No rounds are running")
    assert page.inner_text("#health") == "starting"
    mosquitto.process.popen.send_signal(signal.SIGCONT)
    expect(page.locator("#health")).to_have_text("live")
    assert not any(
        "broker is lost" in text or " 1 seconds" in text for text in page.evaluate("banners.splice(0)")
    )

    mosquitto.process.popen.send_signal(signal.SIGSTOP)
    expect(banner).to_contain_text("The broker is lost")
    restart()
    expect(banner).to_contain_text("The broker is lost")
    ages = [age_in(text) for text in page.evaluate("banners") if "seconds old" in text]
    assert ages == sorted(ages) and ages[0] >= 10
    page.reload()  # a new visitor is told the same
    assert "minutes old" in banner.inner_text() or age_in(banner.inner_text()) >= ages[-1] - 3


def test_open_pages_follow_a_standby_s_takeover(page, browser, processes, postgres, mosquitto, tmp_path):
    def start(name):
        write_config(tmp_path, TASK | {"interval": 1}, name=f"{name}.toml", state=name, web="0", **settings)
        return processes.meritnet("coordinator", f"{name}.toml", "--json")

    settings = {"broker": mosquitto.url, "ledger": postgres.new_schema()}
    processes.meritnet("node", "models.py:perfect", "--name", "a", "--broker", mosquitto.url)
    leader = start("first")
    leader.results(1)
    (tmp_path / "second").mkdir()
    shutil.copy(tmp_path / "first/coordinator.key", tmp_path / "second")
    standby = start("second")
    with checked_page(browser) as leaders_page:
        leaders_page.goto(address_of(leader))
        page.goto(address_of(standby) + "/tasks/t")
        assert "is the standby" in page.inner_text("main") and page.inner_text("#health") == "standby"
        page.evaluate(RECORD_BANNERS)
        leader.kill()
        expect(leaders_page.locator("#outage")).to_contain_text("The coordinator cannot be reached")
        first = standby.results(1)[0]["round"]
        for number in (1, first, first + 1):
            expect(page.get_by_role("link", name=f"Round {number}", exact=True)).to_be_visible()
        expect(page.locator("#health")).to_have_text("live")
        assert page.title() == "t · meritnet"
        assert not any("broker is lost" in text for text in page.evaluate("banners"))

        # The old leader comes back as the standby, and its page must not go on showing the old figures.
        processes.meritnet("coordinator", "first.toml", "--web", urlsplit(leaders_page.url).netloc)
        expect(leaders_page.locator("#health")).to_have_text("standby")
        assert (
            leaders_page.locator("#leaderboard").count() == 0 and leaders_page.locator("#outage").is_hidden()
        )


def test_an_open_page_with_a_tls_broker_is_live_and_shows_no_password(page, processes, tmp_path):
    broker = Secured(processes)
    write_config(tmp_path, TASK | {"interval": 1}, web="0")
    site = address_of(broker.meritnet("coordinator", "coordinator", "meritnet.toml"))
    page.goto(f"{site}/tasks/t")
    page.evaluate(RECORD_BANNERS)
    broker.meritnet("node", "node", "models.py:perfect")
    expect(page.get_by_role("link", name="Round 2", exact=True)).to_be_visible()
    expect(page.locator("#health")).to_have_text("live")
    assert not any("broker is lost" in text for text in page.evaluate("banners"))
    join = page.inner_text("#join")
    assert f"--broker mqtts://127.0.0.1:{broker.port} " in join and "needs an account" in join
    password = urlsplit(broker.url("coordinator")).password
    assert password not in page.content() + get(f"{site}/api/overview")[1]
