from meritnet.protocol.transport.packets import Link


async def received(connection, count):
    events = []
    while len(events) < count:
        events += [event for event in await connection.receive() if event is not Link.BUSY]
    return events
