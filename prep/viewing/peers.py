"""Who may use a viewer. Its address is local, but a login node has many users, and any site can send it requests."""

import contextlib
import os
import re
from pathlib import Path

_LOCAL = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)


def is_local_name(host: str) -> bool:
    """Whether a request's Host is this machine. Another name is a site that has pointed its DNS at 127.0.0.1."""
    return bool(_LOCAL.fullmatch(host))


def is_another_users(client_port: int, server_port: int) -> bool:
    """Whether Linux says that a connection belongs to someone but us and root. An SSH tunnel belongs to its user."""
    ends = re.compile(rf" \w+:{client_port:04X} \w+:{server_port:04X} (?:\S+ +){{4}}(\d+) ")
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):
            if owners := set(map(int, ends.findall(Path("/proc/net", table).read_text()))):
                return not owners <= {0, os.getuid()}
    return False
