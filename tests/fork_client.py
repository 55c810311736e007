"""`fork_client.py SOCKET COMMAND ARGUMENT…` has `fork_server.py` run the command, and exits with the command's status.

The command gets this process's standard streams, working directory and environment. It gets none of its signals or
limits.
"""

import marshal
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"!"], [0, 1, 2])
    server.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))
    status = int(server.recv(16) or sys.exit("fork_server.py has ended."))
sys.exit(status if status >= 0 else 128 - status)  # A shell reports a signal in this way.
