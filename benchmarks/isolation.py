"""A network with only loopback, so that no rival can call home, and the tools from outside it."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from functools import cache
from pathlib import Path

from kit.report import Skip, require

ROOT = Path(__file__).resolve().parent.parent
CLONE_NEWUSER, CLONE_NEWNET = 0x1000_0000, 0x4000_0000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
UNAVAILABLE = "3"


@cache
def installer() -> subprocess.Popen:
    """Runs scripts/obtain for each line of its input. It keeps the network that it started in."""
    loop = 'while read -r tool; do path=$("$0" $tool </dev/null); echo "$? $path"; done'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(["sh", "-c", loop, ROOT / "scripts/obtain"], **pipes)


@cache
def obtain(*tool: str) -> Path:
    print(*tool, file=installer().stdin, flush=True)
    status, _, path = installer().stdout.readline().rstrip("\n").partition(" ")
    if status == UNAVAILABLE:
        raise Skip(f"this system has no source for {tool[0]}")
    require(status == "0", f"{tool[0]} could not be installed")
    return Path(path)


def isolate() -> None:
    """Moves this process, and all that it starts from now on, into a new network namespace."""
    installer()
    user, group = os.geteuid(), os.getegid()
    try:
        flags = CLONE_NEWNET | (CLONE_NEWUSER if user else 0)
        if ctypes.CDLL(None, use_errno=True).unshare(flags):
            raise OSError(os.strerror(ctypes.get_errno()))
        if user:
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    except OSError as error:
        raise SystemExit(
            f"The benchmark runs in a network namespace of its own, and cannot make one: {error}. "
            "Run it as root, or allow user namespaces; a container also needs CAP_SYS_ADMIN."
        ) from None
