"""A stand-in for a server, which uses its disk as databases do.

Its arguments are a scenario and its data folder. It appends what it finds to `said`.
"""

import fcntl
import mmap
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

SAID = Path("said").absolute()
CREATE = os.O_RDWR | os.O_CREAT


def say(*words: object) -> None:
    with SAID.open("a") as file:
        print(*words, file=file)


def timed(name: str, sync: Callable[[], object]) -> None:
    start = time.monotonic()
    sync()
    say(name, int((time.monotonic() - start) * 1000))


def syncs() -> None:
    plain = os.open("plain", CREATE)
    os.write(plain, b"data")
    timed("fsync", lambda: os.fsync(plain))
    timed("fdatasync", lambda: os.fdatasync(plain))
    timed("directory", lambda: os.fsync(os.open(".", os.O_RDONLY)))
    timed("O_DSYNC", lambda: os.write(os.open("plain", CREATE | os.O_DSYNC), b"data"))
    timed("O_SYNC", lambda: os.write(os.open("plain", CREATE | os.O_SYNC), b"data"))
    timed("RWF_DSYNC", lambda: os.pwritev(plain, [b"data"], 0, os.RWF_DSYNC))
    mapped = mmap.mmap(plain, 4)
    mapped[:] = b"more"
    timed("msync", mapped.flush)


def files() -> None:
    os.makedirs("a/b")
    file = os.open("a/b/file", CREATE, 0o600)
    os.posix_fallocate(file, 0, 1 << 20)
    os.pwrite(file, b"text", 0)
    os.rename("a", "c")
    os.link("c/b/file", "hard")
    os.symlink("hard", "soft")
    os.unlink("c/b/file")
    os.rmdir("c/b")
    os.utime("soft", (1, 2))
    stat = os.stat("soft")
    say(Path("soft").read_bytes()[:4], stat.st_size, oct(stat.st_mode), int(stat.st_mtime))
    fcntl.flock(file, fcntl.LOCK_EX)
    try:
        fcntl.flock(os.open("hard", CREATE), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say("locked", stat.st_uid == os.getuid())
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDWR)
    os.write(pipe, b"pipe")
    server, client = (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(2))
    server.bind("socket")
    client.sendto(b"socket", "socket")
    os.unlink("hard")
    os.ftruncate(file, 2)
    say(os.read(pipe, 9), server.recv(9), os.fstat(file).st_size)
    for number in range(300):
        Path(f"c/{number}").touch()
    say(*sorted(os.listdir()), len(set(os.listdir("c"))))


def stall() -> None:
    say("started")
    while not SAID.with_name("go").exists():
        time.sleep(0.01)
    log = os.open("log", CREATE)

    def sync() -> None:
        os.fsync(log)
        say("synced")

    threading.Thread(target=sync).start()
    time.sleep(0.2)
    os.write(log, b"data")
    say("wrote")
    os.write(os.open("other", CREATE | os.O_DSYNC), b"data")
    say("synced")


def power() -> None:
    names = ["appended", "overwritten", "mapped", "renamed"]
    if not os.listdir():
        opened = [os.open(name, CREATE) for name in [*names[:3], "temporary"]]
        for file in opened:
            os.write(file, b"old")
            os.fsync(file)
        os.write(opened[0], b"new")
        os.pwrite(opened[1], b"new", 0)
        mmap.mmap(opened[2], 3)[:] = b"new"
        os.ftruncate(opened[3], 1)
        os.rename("temporary", "renamed")
        Path("created").write_text("new")
    say([Path(name).read_text() for name in [*names, "created"]])


os.chdir(sys.argv[2])
{"syncs": syncs, "files": files, "stall": stall, "power": power}[sys.argv[1]]()
time.sleep(120)
