"""API keys. Each is 192 random bits, so a plain hash keeps it as safe as a slow one would."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, exists, or_, select

from fairhead_store.database import Database, now
from fairhead_store.database.records import new_id, outlast_lookups
from fairhead_store.database.tables import KeyRecord, SignInRecord

SIGN_IN_PREFIX = "signed_in_"
SIGN_IN_SECONDS = 12 * 3600


def create_key(
    database: Database, project: str, *, name: str = "", read_only: bool = False
) -> tuple[KeyRecord, str]:
    """Returns the record and the secret. Only a hash of the secret is stored."""
    secret = f"fairhead_{secrets.token_hex(24)}"
    key = KeyRecord(
        id=new_id("key"), digest=_digest(secret), project=project, name=name, read_only=read_only
    )
    with database.write() as session:
        key.created_at = now(session)
        session.add(key)
    return key, secret


def list_keys(database: Database) -> Sequence[KeyRecord]:
    with database.read() as session:
        return session.scalars(select(KeyRecord).order_by(KeyRecord.id)).all()


def revoke_key(database: Database, id_or_secret: str) -> KeyRecord | None:
    named = or_(KeyRecord.id == id_or_secret, KeyRecord.digest == _digest(id_or_secret))
    with database.write() as session:
        key = session.scalar(select(KeyRecord).where(named))
        if key and not key.revoked_at:
            key.revoked_at = now(session)
    outlast_lookups()
    return key


def find_live_key(database: Database, secret: str) -> KeyRecord | None:
    """Looks up a key that is not revoked, by its secret or by a console sign-in's token."""
    live = select(KeyRecord).filter_by(revoked_at=None)
    with database.read() as session:
        if not secret.startswith(SIGN_IN_PREFIX):
            return session.scalar(live.filter_by(digest=_digest(secret)))
        signed_in = live.join(SignInRecord).where(SignInRecord.digest == _digest(secret))
        return session.scalar(signed_in.where(SignInRecord.expires_at > now(session)))


def sign_in(database: Database, key_id: str) -> str:
    token = f"{SIGN_IN_PREFIX}{secrets.token_hex(24)}"
    with database.write() as session:
        moment = now(session)
        session.execute(delete(SignInRecord).where(SignInRecord.expires_at <= moment))
        expiry = moment + timedelta(seconds=SIGN_IN_SECONDS)
        session.add(SignInRecord(digest=_digest(token), key_id=key_id, expires_at=expiry))
    return token


def sign_out(database: Database, token: str) -> None:
    with database.write() as session:
        session.execute(delete(SignInRecord).filter_by(digest=_digest(token)))
    outlast_lookups()


def has_ever_had_keys(database: Database) -> bool:
    with database.read() as session:
        return bool(session.scalar(select(exists(KeyRecord))))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
