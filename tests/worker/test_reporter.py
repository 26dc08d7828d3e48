import io

from fairhead.common.progress import Progress
from fairhead_store.jobs.outcomes import Refused
from fairhead_worker.protocol import MESSAGE, ProgressSender


def test_plain_updates_are_thinned_and_events_are_not(monkeypatch):
    clock = iter([0.0, 0.01, 0.02, 0.03, 0.04, 5.0])
    monkeypatch.setattr("fairhead_worker.protocol.monotonic", lambda: next(clock))
    updates = [
        Progress("prepare", 0.0),
        Progress("prepare", 0.1),
        Progress("pretrain", 0.2),
        Progress("pretrain", 0.3, figures={"loss": 0.5}),
        Progress("pretrain", 0.4),
        Progress("pretrain", 0.5, seconds_left=3),
    ]
    pipe, outcome = io.BytesIO(), Refused(code="bad", detail="Two\nlines.")
    reporter = ProgressSender(pipe)
    for progress in updates:
        reporter.update(progress)
    reporter.send(outcome)

    received = [MESSAGE.validate_json(line) for line in pipe.getvalue().splitlines()]
    assert received == [*(updates[index] for index in (0, 2, 3, 5)), outcome]
