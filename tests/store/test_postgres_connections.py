"""A real Postgres, reached directly and through PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import text

from fairhead_migrations import is_current, upgrade
from fairhead_store import database as connections
from fairhead_store.database import Database
from fairhead_store.errors import DATABASE_OUTAGES
from fairhead_store.jobs.scheduling import claim_next
from fairhead_store.settings import Settings
from tests.processes import wait_until
from tests.store.jobs import read, submit

TIMEOUTS = ["statement_timeout", "idle_in_transaction_session_timeout"]


def show(transaction, names):
    with transaction as session:
        return [session.scalar(text(f"SHOW {name}")) for name in names]


def test_the_urls_own_options_hold_beside_ours(postgres):
    options = "options=-c search_path=ours -c statement_timeout=7s&connect_timeout=9"
    url = postgres.new_database()
    with (
        psycopg.connect(url, autocommit=True) as other,
        closing(Database(f"{url}?{options}")) as db,
    ):
        other.execute("CREATE SCHEMA ours")
        upgrade(db)
        schemas = other.execute("SELECT schemaname FROM pg_tables WHERE tablename = 'jobs'")
        assert schemas.fetchall() == [("ours",)]
        assert read(db, submit(db)).status == "queued"
        assert show(db.write(), TIMEOUTS) == ["7s", "30s"]
        with db.read() as session:
            used = session.connection().connection.dbapi_connection.info.get_parameters()
        assert (used["connect_timeout"], used["tcp_user_timeout"]) == ("9", "30000")


def test_migrations_and_claims_work_through_pgbouncer(postgres, pgbouncer):
    url = pgbouncer.url_of(postgres.new_database())

    def submit_and_claim(_):
        submitted = submit(database)
        return submitted, wait_until(lambda: claim_next(database, settings, **worker)).job_id

    settings, worker = Settings(), {"worker": "tester", "queue": "cpu"}
    with closing(Database(url)) as database, ThreadPoolExecutor(4) as pool:
        upgrade(database)
        assert is_current(database)
        # Often enough that the driver would prepare its statements.
        submitted, claimed = zip(*pool.map(submit_and_claim, range(16)), strict=True)
        assert sorted(submitted) == sorted(claimed)
        assert show(database.write(), TIMEOUTS) == ["30s", "30s"]
        assert show(database.read(), TIMEOUTS) == ["0", "0"], "they leak to the pool's other users"


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_read_that_is_given_up_also_ends_on_the_server(
    postgres, pgbouncer, monkeypatch, is_pooled
):
    url = postgres.new_database()
    database = Database(pgbouncer.url_of(url) if is_pooled else url)
    with closing(database), database.read() as session:
        session.connection()
        monkeypatch.setattr(connections._TimeoutConnection, "timeout_seconds", 0.3)
        with pytest.raises(DATABASE_OUTAGES):
            session.execute(text("SELECT pg_sleep(600)"))
    with psycopg.connect(url, autocommit=True) as other:
        sleeping = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        wait_until(lambda: other.execute(sleeping).rowcount == 0, seconds=20)
