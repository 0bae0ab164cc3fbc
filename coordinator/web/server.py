"""The dashboard's process: python -m meritnet.coordinator.web.server HOST PORT"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from urllib.parse import urlsplit

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from meritnet.coordinator.domain.status import StatusSnapshot
from meritnet.coordinator.ledger import Ledger, locate
from meritnet.coordinator.web.addresses import url_of
from meritnet.coordinator.web.outage import Outage, OutageClock
from meritnet.coordinator.web.paging import MAX_PAGE_SIZE, SORTS, Paging, View
from meritnet.coordinator.web.prometheus import render_metrics
from meritnet.coordinator.web.serving.audience import Audience
from meritnet.coordinator.web.serving.curves import curve_plot
from meritnet.coordinator.web.serving.operator_link import FILE_NAME
from meritnet.coordinator.web.serving.views import ServingViews
from meritnet.coordinator.web.templating import STATIC, templates
from meritnet.coordinator.web.views import NotFound, Views
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.text import listed
from meritnet.protocol.transport.broker import is_loopback

STALE_SECONDS = 60.0  # without a snapshot, before /healthz fails
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Site:
    def __init__(
        self, ledger: Ledger, snapshot: StatusSnapshot, local_only: bool, key: str | None = None
    ) -> None:
        """`key` is that of the operator's link."""
        self._audience, self._serving = Audience(snapshot, key), ServingViews(ledger)
        self._views = views = Views(ledger, self._audience.public)
        self._ledger, self._local_only = ledger, local_only
        self._clock = OutageClock(snapshot, time.monotonic(), self._last_result_at)
        self._templates = templates()
        self._templates.filters["curve_plot"] = curve_plot
        for name in self._templates.list_templates(filter_func=lambda name: "/" not in name):
            self._templates.get_template(name)  # so that the first visitor does not wait for it
        self.app = web.Application(middlewares=[self._guard])
        self._route("/", "/api/overview", "overview", lambda _, paging, __: views.overview(paging))
        self._route(
            "/tasks/{key}", "/api/tasks/{key}", "task", lambda key, paging, _: views.task(key, paging)
        )
        self._route("/tasks/{key}/serving", "/api/tasks/{key}/serving", "serving", self._of_serving)
        result = r"/results/{key:\d{1,15}}"
        self._route(result, f"/api{result}", "round", lambda key, paging, _: views.round(int(key), paging))
        self._route("/nodes/{key}", "/api/nodes/{key}", "node", self._of_node)
        self.app.add_routes([web.get("/operator", self._admit)])
        self.app.add_routes([web.get("/healthz", self._health), web.get("/metrics", self._metrics)])
        self.app.router.add_static("/static", STATIC)

    @property
    def problem(self) -> str | None:
        snapshot = self._views.snapshot
        if time.monotonic() - self._clock.updated_at > STALE_SECONDS:
            return "the coordinator is not responding"
        if snapshot.problem:
            return snapshot.problem
        if snapshot.differences:
            return f"this standby differs from the leader in {listed(snapshot.differences)}"
        failed = [task.name for task in snapshot.tasks if task.blocked == "failed"]
        return f"task {listed(failed)} cannot finish its round; the log says why" if failed else None

    @property
    def outage(self) -> Outage | None:
        return self._clock.outage(time.monotonic())

    def update(self, snapshot: StatusSnapshot) -> None:
        self._audience.update(snapshot)
        self._views.snapshot = self._audience.public
        self._clock.update(snapshot, time.monotonic())

    def _of_serving(self, task: str, paging: Paging, request: web.Request) -> View:
        return self._serving.task(task, paging, self._views.snapshot, self._audience.is_operator(request))

    def _of_node(self, given: str, paging: Paging, _: web.Request) -> View:
        node = self._views.node(given, paging)
        return node | {"serving": self._serving.of_node(node["id"], self._views.snapshot)}

    def _last_result_at(self) -> float | None:
        results = self._ledger.results
        with suppress(MeritnetError), self._ledger.transaction():
            if (latest := results.latest()) and (settled_at := results.head(latest).settled_at):
                return datetime.fromisoformat(settled_at).timestamp()
        return None

    def _route(
        self, page: str, api: str, template: str, view: Callable[[str, Paging, web.Request], View]
    ) -> None:
        async def handle(request: web.Request) -> web.Response:
            try:
                paging = Paging.parse(request.query)
            except ValueError:
                numbers = f"page, at and explain count from 1, size is 1 to {MAX_PAGE_SIZE}"
                words = f"reverse and whole are true or false, and sort is one of {', '.join(SORTS)}"
                return self._error(request, 400, f"{numbers}, {words}.")
            if self._views.snapshot.standby:
                return self._error(
                    request, 503, "This coordinator is the standby. The leader's dashboard shows the network."
                )
            self._views.snapshot = self._audience.status_for(request)
            self._views.knows_who_is_online = self.outage is None
            try:
                with self._ledger.transaction():  # so that the figures of one page agree
                    content = view(request.match_info.get("key", ""), paging, request)
            except NotFound as error:
                return self._error(request, 404, str(error))
            except MeritnetError:
                return self._error(request, 503, "The ledger cannot be read just now.")
            if _wants_json(request):
                return web.json_response(content)
            return self._page(
                request, "fees" if "fees" in content else template, 200, view=content, paging=paging
            )

        self.app.add_routes([web.get(page, handle), web.get(api, handle)])

    def _page(self, request: web.Request, template: str, status: int, **values: object) -> web.Response:
        # Links are relative, so that a proxy may serve the pages under any path.
        root = "../" * (request.rel_url.raw_path.count("/") - 1) or "./"
        page = self._templates.get_template(f"{template}.html")
        reader = {
            "snapshot": self._audience.status_for(request),
            "is_operator": self._audience.is_operator(request),
        }
        text = page.render(reader, outage=self.outage, root=root, **values)
        return web.Response(text=text, status=status, content_type="text/html")

    def _error(self, request: web.Request, status: int, message: str) -> web.Response:
        if _wants_json(request):
            return web.json_response({"error": message}, status=status)
        return self._page(request, "error", status, message=message)

    async def _admit(self, request: web.Request) -> web.Response:
        if (admitted := self._audience.admit(request)) is not None:
            return admitted
        return web.Response(
            status=403, text=f"this is not the link that {FILE_NAME} in the state folder has\n"
        )

    async def _health(self, request: web.Request) -> web.Response:
        state = self.problem or ("standby" if self._views.snapshot.standby else "ok")
        return web.Response(text=f"{state}\n", status=503 if self.problem else 200)

    async def _metrics(self, request: web.Request) -> web.Response:
        body = render_metrics(self._audience.status_for(request), not self.problem)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point its own name at 127.0.0.1, and would then read this as its own.
        if self._local_only and not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            return web.Response(status=403, text="this dashboard answers only to a loopback Host\n")
        try:
            response = await handler(request)
        except web.HTTPNotFound:
            response = self._error(request, 404, "There is no such page.")
        response.headers.update(HEADERS)
        return response


def _wants_json(request: web.Request) -> bool:
    return request.path.startswith("/api/")


async def serve(host: str, port: int, ledger: Ledger, key: str | None) -> None:
    site = Site(
        ledger, StatusSnapshot.model_validate_json(sys.stdin.buffer.readline()), is_loopback(host), key
    )
    runner = web.AppRunner(site.app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        print(os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror, flush=True)
        return
    print(url_of(host, runner.addresses[0][1]), flush=True)
    while (line := await asyncio.to_thread(sys.stdin.buffer.readline)).endswith(b"\n"):
        site.update(StatusSnapshot.model_validate_json(line))
    await runner.cleanup()


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(5)  # where they share a processor, the coordinator goes first
    # These come first on the input, since they are secret. The address may hold a password.
    address, operators_key = json.loads(sys.stdin.buffer.readline())
    with locate(address).follow() as opened:
        asyncio.run(serve(sys.argv[1], int(sys.argv[2]), opened, operators_key))
