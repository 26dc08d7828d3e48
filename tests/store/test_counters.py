from fairhead_api.routes.operations import StoreCollector
from fairhead_store.jobs.outcomes import Crashed, Interrupted, Postponed
from fairhead_store.jobs.transitions import MAX_CRASHES, cancel, finish
from fairhead_store.settings import Settings
from tests.store.jobs import RESULTS, claim, submit


def counters(database):
    metrics = StoreCollector(database, Settings()).collect()
    samples = [s for metric in metrics if metric.type == "counter" for s in metric.samples]
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_a_series_is_there_at_zero_before_its_first_event(database):
    before = counters(database)
    crashing, succeeding, cancelled = (submit(database) for _ in range(3))
    for outcome in [Interrupted(), Postponed(reason="")] + [Crashed(cause="")] * MAX_CRASHES:
        finish(database, claim(database, crashing), outcome)
    finish(database, claim(database, succeeding), RESULTS)
    cancel(database, cancelled)

    after = counters(database)
    assert set(before.values()) == {0}
    assert after.keys() == before.keys()
    assert after["fairhead_job_failures_total", "crashed"] == 1
    assert after["fairhead_jobs_ended_total", "failed"] == 1
