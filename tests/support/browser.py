import json
import re
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from meritnet.coordinator.broker.local import free_port, is_listening
from tests.support.processes import ROOT, need, wait_for

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=QUIET)
        yield browser
        browser.close()


def address_of(process):
    return re.search(r"dashboard is at (\S+)/", process.says("dashboard is at").err)[1]


class Dashboard:
    """The dashboard's own process, over a simulated network. Call `update` when that has run on."""

    def __init__(self, net):
        self._net, self._ended = net, threading.Event()
        self.update()

    def update(self):
        self._snapshot = self._net.snapshot().model_dump_json()

    def __enter__(self):
        command = [sys.executable, "-P", "-m", "meritnet.coordinator.web.server", "127.0.0.1", "0"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(json.dumps([self._net.config.ledger_location.address, None]), file=self._process.stdin)
        self._feeder = threading.Thread(target=self._feed)
        self._feeder.start()
        self.url = self._process.stdout.readline().strip().removesuffix("/")
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._feeder.join()
        self._process.communicate()

    def _feed(self):
        while not self._ended.wait(0.1):
            print(self._snapshot, file=self._process.stdin, flush=True)


@contextmanager
def checked_page(browser, **options):
    """It fails if a script does, or if anything breaks the pages' security policy."""
    with browser.new_page(**options) as page:
        errors = []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
        yield page
        assert errors == []


def follow(page, link):
    with page.expect_navigation():
        page.get_by_role("link", name=link).first.click()


def get(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers), timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        {location}
    }}
}}
"""


def behind_nginx(processes, site):
    """By the lines that docs/dashboard.md gives. Returns the new address."""
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/dashboard.md").read_text(), re.DOTALL)[1]
    port, settings = free_port(), processes.folder / "nginx.conf"
    settings.write_text(NGINX.format(port=port, location=location.replace("http://127.0.0.1:8080", site)))
    nginx = processes.start(need("nginx"), "-p", processes.folder, "-e", "stderr", "-c", settings)
    wait_for(lambda: is_listening(port), lambda: nginx.err)
    return f"http://127.0.0.1:{port}/meritnet"
