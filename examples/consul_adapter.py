#!/usr/bin/env python3
"""A quorumbox adapter for Consul's key-value store. See docs/adapters.md.

It needs only the standard library. Each request in flight has an HTTP connection of its own, and
a cas is a write that names the index of the value that it has read.
"""

import asyncio
import base64
import json
import sys
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]
LONGEST_LINE = 1 << 24
MOST_IDLE_CONNECTIONS = 100
NO_LEADER = b"No cluster leader"  # the one error that is known to come before Raft sees a write


class NotDoneError(Exception):
    """Nothing was written, so another attempt is safe."""


async def read_response(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().strip().split("\r\n")
    status, headers = int(first.split()[1]), dict(line.split(":", 1) for line in lines)
    if "content-length" in headers:
        return status, await reader.readexactly(int(headers["content-length"]))
    body = b""
    while size := int(await reader.readline(), 16):
        body += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    return status, body


class Node:
    """One server, and the connections to it that no request is using."""

    def __init__(self, name: str, start: Json) -> None:
        self.name, self.address = name, start["nodes"][name]["address"]
        self.names = {node["peer_address"]: name for name, node in start["nodes"].items()}
        self.read_mode = "stale" if start["local_reads"] else "consistent"
        self.idle: list[Connection] = []

    async def connect(self) -> Connection:
        while self.idle:
            reader, writer = self.idle.pop()
            if not reader.at_eof() and not writer.is_closing():
                return reader, writer
            writer.close()
        host, port = self.address.rsplit(":", 1)
        try:
            return await asyncio.open_connection(host, int(port))
        except OSError as error:
            raise NotDoneError from error

    async def request(self, method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
        reader, writer = await self.connect()
        head = f"{method} {path} HTTP/1.1\r\nHost: {self.address}\r\nContent-Length: {len(body)}"
        try:
            writer.write(f"{head}\r\n\r\n".encode() + body)
            response = await read_response(reader)
        except BaseException:
            writer.close()
            raise
        if len(self.idle) < MOST_IDLE_CONNECTIONS:
            self.idle.append((reader, writer))
        else:
            writer.close()
        return response

    async def read(self, key: str, mode: str) -> tuple[str | None, int]:
        """The value and the index of the write that gave it, which is 0 for an absent key."""
        try:
            status, body = await self.request("GET", f"/v1/kv/{quote(key)}?{mode}")
        except (OSError, EOFError, ValueError) as error:
            raise NotDoneError from error
        if status == HTTPStatus.NOT_FOUND:
            return None, 0
        if status != HTTPStatus.OK:
            raise NotDoneError
        [entry] = json.loads(body)
        return base64.b64decode(entry["Value"] or "").decode(), entry["ModifyIndex"]

    async def write(self, key: str, value: str | None, query: str = "") -> Json:
        method = "DELETE" if value is None else "PUT"
        path = f"/v1/kv/{quote(key)}{query}"
        status, body = await self.request(method, path, (value or "").encode())
        if status == HTTPStatus.OK and json.loads(body):
            return {"outcome": "ok"}
        if status == HTTPStatus.OK or body.strip() == NO_LEADER:  # `false`: a cas came too late
            raise NotDoneError
        return {"outcome": "unknown"}

    async def status(self) -> Json:
        """What this server itself believes."""
        status, body = await self.request("GET", "/v1/agent/self")
        if status != HTTPStatus.OK:
            raise NotDoneError
        stats = json.loads(body)["Stats"]
        raft, leader = stats["raft"], self.names.get(stats["consul"]["leader_addr"])
        # The two are read at different moments, and only the state belongs with the term.
        if (leader == self.name) != (raft["state"] == "Leader"):
            leader = None
        term, applied = int(raft["term"]), int(raft["applied_index"])
        return {"outcome": "ok", "leader": leader, "term": term, "applied": applied}


async def perform(request: Json, node: Node) -> Json:
    match request["op"]:
        case "read":
            return {"outcome": "ok", "value": (await node.read(request["key"], node.read_mode))[0]}
        case "write":
            return await node.write(request["key"], request["value"])
        case "cas":
            saw, index = await node.read(request["key"], "consistent")
            if saw != request["expect"]:
                return {"outcome": "mismatch", "saw": saw}
            return await node.write(request["key"], request["value"], f"?cas={index}")
        case "status":
            return await node.status()
    return {"outcome": "unsupported"}


async def answer(request: Json, node: Node, seconds: float) -> None:
    try:
        reply = await asyncio.wait_for(perform(request, node), seconds)
    except NotDoneError:
        reply = {"outcome": "retry"}
    except (OSError, EOFError, ValueError, TimeoutError):
        reply = {"outcome": "unknown"}
    print(json.dumps({"id": request["id"], **reply}), flush=True)


async def main() -> None:
    lines = asyncio.StreamReader(LONGEST_LINE)
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    start = json.loads(await lines.readline())
    nodes = {name: Node(name, start) for name in start["nodes"]}
    async with asyncio.TaskGroup() as tasks:
        async for line in lines:
            request = json.loads(line)
            tasks.create_task(answer(request, nodes[request["node"]], start["deadline_ms"] / 1000))


if __name__ == "__main__":
    asyncio.run(main())
