"""Three naive Bayes nodes that differ only in the privacy that they spend."""

import asyncio
import os

import numpy as np

from meritnet.node import Node

BROKER = os.environ.get("MERITNET_BROKER", "mqtt://127.0.0.1:1883")
FEATURES = ["age", "pressure", "smoker"]


class NaiveBayes:
    async def train(self, meter, epsilon):
        share = round(epsilon / len(FEATURES) - 5e-5, 4)  # rounded down, to stay under the cap
        self.tables = {
            name: await meter.histogram([name, "ill"], epsilon=share, bins=12) for name in FEATURES
        }

    def predict(self, batch):
        evidence = np.zeros((len(batch), len(batch.classes)))
        for name, table in self.tables.items():
            counts, axis = table.counts.clip(min=0) + 1, table.axes[name]
            is_category = len(axis) == len(counts)
            cells = (
                [axis.index(value) for value in batch[name]]
                if is_category
                else np.digitize(batch[name], axis[1:-1])
            )
            evidence += np.log(counts / counts.sum(axis=0))[cells]
        return np.array(batch.classes)[evidence.argmax(axis=1)]


async def compete(name, epsilon):
    model = NaiveBayes()
    node = Node(model, broker=BROKER, name=name, key=f"{name}.key")
    async with node.meter("illness") as meter:
        await model.train(meter, epsilon)
    await node.run()


async def main():
    await asyncio.gather(compete("timid", 0.02), compete("balanced", 1), compete("greedy", 10))


asyncio.run(main())
