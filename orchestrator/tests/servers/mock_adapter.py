"""An adapter that is its own store, and that misbehaves as its argument says."""

import json
import sys
from typing import Any

flaw = sys.argv[1]
store: dict[str, str | None] = {}


def perform(request: dict[str, Any]) -> dict[str, Any]:
    if request["op"] == "status":
        return {"outcome": "ok", "leader": "n2", "applied": None if flaw == "indexless" else 0}
    if request["op"] == "transfer":
        return {"outcome": "unsupported"}
    value = store.get(request["key"])
    if request["op"] == "read":
        return {"outcome": "ok"} if flaw == "valueless" else {"outcome": "ok", "value": value}
    if request["op"] == "cas" and value != request["expect"]:
        return {"outcome": "mismatch", "saw": value}
    if flaw != "forgetful":
        store[request["key"]] = request["value"]
    return {"outcome": "ok"}


seen: set[str] = set()
for line in sys.stdin:
    request = json.loads(line)
    if request["op"] == "start":
        continue
    reply = json.dumps({"id": request["id"], **perform(request)})
    if request["op"] == "write":
        if request["value"] is not None and request["value"] in seen:
            sys.exit("a write came twice")
        seen.add(request["value"])
        if flaw == "crash":
            sys.exit("out of cheese")
        flawed = {"mute": "", "rubbish": "hello", "twice": f"{reply}\n{reply}"}
        reply = flawed.get(flaw, reply)
    print(reply, flush=True)
