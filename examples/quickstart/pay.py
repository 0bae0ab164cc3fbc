"""A subscriber that adds up what each node is owed. Run with: python pay.py"""

import asyncio
from collections import Counter

from meritnet.protocol import subscribe


async def main():
    owed = Counter()
    async for result in subscribe("mqtt://127.0.0.1:1883", start=1, count=3):
        for node in result["nodes"]:
            owed[node["id"]] += node["payout"]
    for node_id, units in owed.most_common():
        print(node_id, units)


asyncio.run(main())
