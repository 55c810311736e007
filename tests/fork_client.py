"""`fork_client.py SOCKET DESCRIPTORS PROGRAM ARGUMENT…` has `fork_server.py` run the program, and ends as that does.

The program gets the descriptors, and this process's working directory and environment. It gets none of its limits, and
of its signals only SIGTERM. It is killed if this process dies.
"""

import contextlib
import marshal
import os
import signal
import socket
import sys


def terminate(server):
    with contextlib.suppress(OSError):  # The program may have just ended.
        server.send(b"!")


address, descriptors, *argv = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as server:
    server.connect(address)
    socket.send_fds(server, [b"!"], [int(number) for number in descriptors.split(",")])
    server.sendall(marshal.dumps((argv, os.getcwd(), dict(os.environ))))
    server.recv(1)  # The server has read the request.
    signal.signal(signal.SIGTERM, lambda *_: terminate(server))
    status = int(server.recv(16) or sys.exit("fork_server.py has ended."))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
if status < 0:
    os.kill(os.getpid(), -status)
sys.exit(status)
