"""The training process: warms up, does one assignment, and dies with its worker."""

import os
import signal
import threading
from queue import SimpleQueue
from typing import BinaryIO


def main() -> None:
    orders, replies = _take_over_pipes()
    assignments: SimpleQueue[bytes] = SimpleQueue()
    listener = threading.Thread(target=_listen, args=[orders, assignments], daemon=True)
    listener.start()

    # Imported only now, so that a worker that dies during these seconds is noticed.
    from fairhead.pipeline import warm_up
    from fairhead_worker.assignment import carry_out
    from fairhead_worker.protocol import Assignment
    from fairhead_worker.reporter import Reporter

    warm_up()
    reporter = Reporter(replies)
    reporter.finish(carry_out(Assignment.model_validate_json(assignments.get()), reporter.update))
    listener.join()


def _take_over_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Moves stdin and stdout out of the reach of libraries that print, read or fork."""
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return orders, replies


def _listen(orders: BinaryIO, assignments: SimpleQueue[bytes]) -> None:
    for line in orders:
        assignments.put(line)
    # The pipe closes however the worker ends. The group includes any data loaders.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
