#!/usr/bin/env python3
"""A quorumbox adapter for a NATS JetStream key-value bucket. See docs/adapters.md.

It needs only the standard library. A key is a subject of one replicated stream, and
a cas is a publish that names the sequence number of the message that it has read.
"""

import asyncio
import base64
import contextlib
import itertools
import json
import sys
import uuid
from typing import Any

Json = dict[str, Any]
STREAM = "KV_bench"
NO_MESSAGE, WRONG_SEQUENCE = 10037, 10071  # JetStream's error codes
LONGEST_LINE = 1 << 24


class NotDoneError(Exception):
    """Nothing was written, so another attempt is safe."""


async def dial(address: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    host, port = address.rsplit(":", 1)
    try:
        return await asyncio.open_connection(host, int(port))
    except OSError as error:
        raise NotDoneError from error


class Node:
    """One server. Requests share a connection, which is dialled when needed."""

    def __init__(self, name: str, addresses: Json) -> None:
        self.name, self.addresses = name, addresses
        self.writer: asyncio.StreamWriter | None = None
        self.dialling = asyncio.Lock()
        self.replies: dict[bytes, asyncio.Future[bytes]] = {}
        self.numbers = itertools.count()
        self.inbox = f"_INBOX.{uuid.uuid4().hex}"

    async def connect(self) -> asyncio.StreamWriter:
        async with self.dialling:
            if self.writer is None:
                reader, self.writer = await dial(self.addresses["address"])
                options = '{"verbose":false,"headers":true,"no_responders":true}'
                self.writer.write(f"CONNECT {options}\r\nSUB {self.inbox}.* 1\r\n".encode())
                self.listener = asyncio.create_task(self.listen(reader, self.writer))
            return self.writer

    async def listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError):
            while words := (await reader.readline()).split():
                if words[0] == b"PING":
                    writer.write(b"PONG\r\n")
                elif words[0] in (b"MSG", b"HMSG"):
                    body = await reader.readexactly(int(words[-1]) + 2)
                    if (reply := self.replies.get(words[1])) and not reply.done():
                        reply.set_result(body)
        writer.close()
        self.writer = None
        for reply in self.replies.values():
            if not reply.done():
                reply.set_exception(ConnectionResetError())

    async def request(self, subject: str, body: str, header: str = "") -> Json:
        writer = await self.connect()
        inbox = f"{self.inbox}.{next(self.numbers)}".encode()
        head = f"NATS/1.0\r\n{header}\r\n".encode()
        message = head + body.encode()
        sizes = f"{len(head)} {len(message)}".encode()
        writer.write(b"HPUB %s %s %s\r\n%s\r\n" % (subject.encode(), inbox, sizes, message))
        self.replies[inbox] = asyncio.get_running_loop().create_future()
        try:
            reply = await self.replies[inbox]
        finally:
            del self.replies[inbox]
        if reply.startswith(b"NATS/1.0 503"):  # no responders: nobody leads the stream
            raise NotDoneError
        return dict(json.loads(reply))

    async def read(self, key: str) -> tuple[str | None, int]:
        """The value and its sequence number. An empty message stands for a delete."""
        query = json.dumps({"last_by_subj": f"$KV.bench.{key}"})
        try:
            reply = await self.request(f"$JS.API.STREAM.MSG.GET.{STREAM}", query)
        except OSError as error:
            raise NotDoneError from error
        if message := reply.get("message"):
            return base64.b64decode(message.get("data", "")).decode() or None, message["seq"]
        if reply["error"].get("err_code") == NO_MESSAGE:
            return None, 0
        raise NotDoneError

    async def write(self, key: str, value: str | None, header: str = "") -> Json:
        reply = await self.request(f"$KV.bench.{key}", value or "", header)
        if reply.get("error", {}).get("err_code") == WRONG_SEQUENCE:
            raise NotDoneError
        return {"outcome": "unknown" if "error" in reply else "ok"}

    async def status(self, replicas: int) -> Json:
        """What this server itself believes, from its monitoring port."""
        reader, writer = await dial(self.addresses["admin_address"])
        with contextlib.closing(writer):
            writer.write(b"GET /jsz?streams=true HTTP/1.0\r\n\r\n")
            report = json.loads((await reader.read()).partition(b"\r\n\r\n")[2])
        for account in report.get("account_details", []):
            for stream in account.get("stream_detail", []):
                # Until a restarted server has rejoined its group, it names itself and no replica.
                group = stream.get("cluster", {})
                leader = group.get("leader") if group.get("replicas") or replicas == 1 else None
                return {"outcome": "ok", "leader": leader, "applied": stream["state"]["last_seq"]}
        if report.get("meta_cluster", {}).get("leader") == self.name:
            bucket = {
                "name": STREAM,
                "subjects": ["$KV.bench.>"],
                "max_msgs_per_subject": 1,
                "num_replicas": replicas,
            }
            await self.request(f"$JS.API.STREAM.CREATE.{STREAM}", json.dumps(bucket))
        return {"outcome": "ok", "leader": None}


async def perform(request: Json, nodes: dict[str, Node]) -> Json:
    node = nodes[request["node"]]
    match request["op"]:
        case "read":
            return {"outcome": "ok", "value": (await node.read(request["key"]))[0]}
        case "write":
            return await node.write(request["key"], request["value"])
        case "cas":
            saw, sequence = await node.read(request["key"])
            if saw != request["expect"]:
                return {"outcome": "mismatch", "saw": saw}
            header = f"Nats-Expected-Last-Subject-Sequence: {sequence}\r\n"
            return await node.write(request["key"], request["value"], header)
        case "status":
            return await node.status(len(nodes))
        case "transfer":  # NATS picks the heir, and quorumbox asks until it is the right one
            if (await node.status(len(nodes)))["leader"] == node.name:
                await node.request(f"$JS.API.STREAM.LEADER.STEPDOWN.{STREAM}", "")
            return {"outcome": "ok"}
    return {"outcome": "unsupported"}


async def answer(request: Json, nodes: dict[str, Node], seconds: float) -> None:
    try:
        reply = await asyncio.wait_for(perform(request, nodes), seconds)
    except NotDoneError:
        reply = {"outcome": "retry"}
    except (OSError, ValueError, TimeoutError):
        reply = {"outcome": "unknown"}
    print(json.dumps({"id": request["id"], **reply}), flush=True)


async def main() -> None:
    lines = asyncio.StreamReader(LONGEST_LINE)
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    start = json.loads(await lines.readline())
    nodes = {name: Node(name, addresses) for name, addresses in start["nodes"].items()}
    async with asyncio.TaskGroup() as tasks:
        async for line in lines:
            tasks.create_task(answer(json.loads(line), nodes, start["deadline_ms"] / 1000))


if __name__ == "__main__":
    asyncio.run(main())
