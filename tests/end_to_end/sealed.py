"""Under `unshare -rn`: raise loopback, run a command, and count what tried to go further."""

import fcntl
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

SET_FLAGS, UP = 0x8914, 1


def attempts():
    """The kernel's count of packets with no route, and of lookups at a resolver on loopback."""
    lines = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    pairs = zip(lines[::2], lines[1::2], strict=True)
    counts = {key: n for keys, values in pairs for key, n in zip(keys, values, strict=True)}
    six = Path("/proc/net/snmp6")
    more = re.findall(r"Ip6OutNoRoutes\s+(\d+)", six.read_text() if six.exists() else "")
    return sum(map(int, [counts["OutNoRoutes"], counts["NoPorts"], *more]))


if __name__ == "__main__":
    fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    status = subprocess.call(sys.argv[1:])
    print(f"Attempts to reach out: {attempts()}")
    sys.exit(status)
