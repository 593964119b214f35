"""Loaded by every Python process of a test: notes any use of an outside address, and stops it."""

import os
import socket
import sys
from pathlib import Path

NOTES = Path(os.environ["NSRAY_GUARD_NOTES"])
LOCAL = (None, "", "localhost", "::1", socket.gethostname())


def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOCAL and not str(host).removeprefix("::ffff:").startswith("127."):
        with (NOTES / "outside").open("a") as notes:
            print(event, host, sys.argv[:1], file=notes)
        raise ConnectionRefusedError(host)


(NOTES / f"process-{os.getpid()}").touch()
sys.addaudithook(guard)
