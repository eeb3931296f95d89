"""Move into namespaces with only loopback, so that no harness reaches the network or outlives the tests."""

import fcntl
import os
import socket
import struct
import sys

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
# Runs a command whose daemons end with it. The shell stays as process 1, which must reap orphans.
ENCLOSED = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", '"$@"; exit $?', "sh"]


def restart_offline(*arguments: str) -> None:
    os.execvp("unshare", ["unshare", "--map-root-user", "--net", *ENCLOSED, sys.executable, *arguments])


def raise_loopback() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("The harnesses run only in a network namespace that has nothing but loopback.")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
