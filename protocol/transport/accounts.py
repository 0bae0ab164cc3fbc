"""Asking a broker what an account may do. Under MQTT 3.1.1, a denied message vanishes without a word."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import aiomqtt

from meritnet.protocol.errors import UsageError
from meritnet.protocol.transport.mqtt import MqttClient
from meritnet.protocol.transport.packets import Packet

PROBE_SECONDS = 3.0

IsDenied = Callable[[str], Awaitable[bool]]  # whether the broker says that the account may not write a topic
AccountCheck = Callable[[IsDenied], Awaitable[Sequence[str]]]  # returns what to subscribe to, or raises


def wrong_account(topic: str, wanted: str) -> UsageError:
    return UsageError(f"the broker does not let this account write {topic}; use {wanted}")


async def is_denied(client: MqttClient, topic: str) -> bool:
    """`client` speaks MQTT 5, and is not yet connected. False also if the broker does not say."""
    replied = asyncio.Event()
    client.on_delivered, client.timeout = replied.set, PROBE_SECONDS
    with suppress(aiomqtt.MqttError, OSError):  # a time-out is one
        async with client, asyncio.timeout(PROBE_SECONDS):
            # MQTT 5 reads this byte as "no properties". So the message is empty, and every party ignores it.
            client.publish_all([Packet(topic, b"\0")], 1, may_retain=False)
            await replied.wait()
    return client.was_denied
