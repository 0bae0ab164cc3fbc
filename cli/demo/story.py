"""What the demo's customer does, and what is said about it. Every number is measured in this run."""

import asyncio
import textwrap
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from meritnet.cli.demo.models import CUSTOMER_ROWS, SERVED, Demo
from meritnet.cli.output import align, explain
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.domain.routes import StoredRoute, Suspension
from meritnet.coordinator.serving.route import REFIT_SECONDS
from meritnet.protocol import ask, send_feedback
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.records.result import Result
from meritnet.protocol.text import counted, listed

BUDGET = 4  # units for a row
ROWS_AT_ONCE, MOST_BAD_ROWS = 50, 3000
BAR_WIDTH, TEXT_WIDTH = 20, 100


class Answer(NamedTuple):
    is_right: bool
    cost: int


@dataclass(frozen=True)
class Story:
    demo: Demo
    config: Config
    customer: dict[str, Any]  # the keywords of its calls
    write: Callable[[str], None]

    async def tell(self, results: list[Result]) -> None:
        best = self._grade(results)
        before, route = await self._serve(best)
        await self._break_a_node(before, route)

    def _grade(self, results: list[Result]) -> str:
        """Returns the most accurate node."""
        own = [result for result in results if result.task == SERVED]
        self._say("1. The models are graded")
        self._say(
            f"Each node got scans of handwritten digits, in {counted(len(own), 'round')} of {own[0].rows}. "
            "Only the coordinator knows the right answers. It pays for skill above guessing."
        )
        lines, paid = [line for result in own for line in result.nodes], _paid(own)
        table, accuracy = [["node", "right", "reward", ""]], dict[str, float]()
        for line in sorted(own[-1].nodes, key=lambda line: -paid[line.name]):
            name = line.name
            if values := [one.metrics["accuracy"] or 0 for one in lines if one.name == name and one.metrics]:
                accuracy[name] = fmean(values)
            bar = "█" * max(1, round(BAR_WIDTH * paid[name] / max(1, *paid.values())))
            right = f"{accuracy[name]:.1%}" if values else "-"
            table.append([name, right, f"{paid[name]:,}", bar if paid[name] else explain(line)])
        self._show(table, {0, 3})
        leaders = (
            f"{_paid([one for one in results if one.task == task]).most_common(1)[0][0]} in {task}"
            for task in sorted({result.task for result in results} - {SERVED})
        )
        self._say(f"Each task is graded by itself. In the others, the most went to {' and '.join(leaders)}.")
        return max(accuracy, key=accuracy.__getitem__)

    async def _serve(self, best: str) -> tuple[list[Answer], StoredRoute]:
        self._say("2. A customer asks")
        prices = (f"{name} {model.price}" for name, model in self.demo.models.items() if model.price)
        self._say(
            f"It has {CUSTOMER_ROWS} new scans. Each node names its price for a scan: {listed(prices)}. "
            f"The budget is {BUDGET} a scan, on average."
        )
        await asyncio.sleep(2 * REFIT_SECONDS)  # for the route that the last round has taught
        answers, route = await self._ask_all(), await self._route()
        self._say(f"From the grades, the coordinator has learnt a route. {_in_words(route)}")
        self._say("3. The route saves money")
        price = self.demo.models[best].price
        alone = [f"the best node, {best}, alone", f"{self.demo.accuracy_of(best):.1%}", f"{price:.2f}"]
        self._show([["", "right", "cost of a scan"], alone, ["the route", *_figures(answers)]], {0})
        self._say(f"The route costs {fmean(one.cost for one in answers) / price:.0%} of that node's price.")
        return answers, route

    async def _break_a_node(self, before: list[Answer], route: StoredRoute) -> None:
        node = route.plan.stages[0].nodes[0]
        name = route.names[node]
        self._say("4. A node breaks, and is dropped")
        self._say(
            f"Now we make {name} answer at random, and tell nobody. The customer goes on asking, and reports "
            "the true digits. If they look bad, the coordinator hides checks among the scans. "
            "These are scans whose digit it knows."
        )
        self.demo.models[name].is_broken, during = True, list[Answer]()
        while not (suspension := self._suspension(node)):
            if len(during) >= MOST_BAD_ROWS:
                raise MeritnetError(f"{name} is still on the route after {len(during):,} scans")
            during += await self._ask(len(during) % CUSTOMER_ROWS, with_feedback=True)
        self._say(
            f"After {len(during)} scans, the coordinator suspended {name}. Its evidence: {suspension.evidence}."
        )
        await self._route(without=node)
        after = await self._ask_all()
        self._say(f"{name} now gets no scans and no pay in this task. {_in_words(await self._route())}")
        phases = {"before it broke": before, "while it was broken": during, "after it was dropped": after}
        table = [[phase, str(len(answers)), *_figures(answers)] for phase, answers in phases.items()]
        self._show([["", "scans", "right", "cost of a scan"], *table], {0})

    async def _ask_all(self) -> list[Answer]:
        return [one for start in range(0, CUSTOMER_ROWS, ROWS_AT_ONCE) for one in await self._ask(start)]

    async def _ask(self, start: int, with_feedback: bool = False) -> list[Answer]:
        part = slice(start, start + ROWS_AT_ONCE)
        rows = await ask({name: values[part] for name, values in self.demo.rows.items()}, **self.customer)
        labels = self.demo.labels[part].tolist()
        if with_feedback:
            await send_feedback(
                {"answer_id": [row["answer_id"] for row in rows], "label": labels}, **self.customer
            )
        return [
            Answer(row["answer"] == label, row["cost"] or 0) for row, label in zip(rows, labels, strict=True)
        ]

    async def _route(self, without: str = "") -> StoredRoute:
        while True:
            with self.config.ledger_location.read() as ledger:
                if (route := ledger.routes.get(SERVED)) and without not in route.prices:
                    return route
            await asyncio.sleep(0.1)

    def _suspension(self, node: str) -> Suspension | None:
        with self.config.ledger_location.read() as ledger:
            return ledger.routes.suspended(SERVED).get(node)

    def _say(self, text: str) -> None:
        """A heading begins with its number."""
        self.write(
            f"\n{text}" if text[0].isdigit() else textwrap.indent(textwrap.fill(text, TEXT_WIDTH), "   ")
        )

    def _show(self, table: list[list[str]], left: set[int]) -> None:
        self.write(textwrap.indent("\n".join(["", *align(table, left=left), ""]), "     "))


def _paid(results: list[Result]) -> Counter[str]:
    return sum((Counter({line.name: line.payout for line in one.nodes}) for one in results), Counter[str]())


def _figures(answers: list[Answer]) -> list[str]:
    return [f"{fmean(one.is_right for one in answers):.1%}", f"{fmean(one.cost for one in answers):.2f}"]


def _in_words(route: StoredRoute) -> str:
    first, *later = (" and ".join(route.names[node] for node in stage.nodes) for stage in route.plan.stages)
    steps = [
        f"The {stage.share:.0%} that are most in doubt also go to {nodes}."
        if stage.share
        else f"A few also go to {nodes}, to compare."
        for stage, nodes in zip(route.plan.stages[1:], later, strict=True)
    ]
    return " ".join([f"Every scan goes to {first}.", *steps])
