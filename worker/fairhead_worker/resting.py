"""What an idle fork server turns into: a small process that waits for the next job.

Its arguments are the command that it then turns back into.
"""

import os
import socket
import sys

if __name__ == "__main__":
    worker = socket.socket(fileno=0)
    # The job's message stays in the socket. There is none if the worker has ended.
    if worker.recv(1, socket.MSG_PEEK):
        os.execv(sys.argv[1], sys.argv[1:])
