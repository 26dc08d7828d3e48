"""The `AWS_*` variables that AWS's own tools honour, and that obstore would ignore.

obstore reads the others itself: keys, region, endpoint, and the role of a pod or a machine.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairhead_store.errors import StorageUnavailableError

if TYPE_CHECKING:
    from obstore.store import ClientConfig, S3Config, S3Credential, S3CredentialProvider

# botocore renews temporary credentials at the latest this long before they expire.
_CREDENTIALS_LIFE = timedelta(minutes=10)


@dataclass(frozen=True)
class AwsSettings:
    config: "S3Config"
    client_options: "ClientConfig"
    credential_provider: "S3CredentialProvider | None"


def read_aws_settings() -> AwsSettings:
    """As in AWS's tools, a variable comes before the same setting in the profile."""
    name = _variable("AWS_PROFILE")
    profile, credentials = _read_profile(name) if name else ({}, None)
    config: S3Config = {}
    if "region" in profile and not _variable("AWS_REGION", "AWS_DEFAULT_REGION"):
        config["region"] = profile["region"]
    endpoint = profile.get("endpoint_url")
    if endpoint and not _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        config["endpoint"] = endpoint
    # Given any options, obstore no longer reads this one itself.
    options: ClientConfig = {"allow_http": _variable("AWS_ALLOW_HTTP").lower() in ("true", "1")}
    if authorities := _variable("AWS_CA_BUNDLE") or profile.get("ca_bundle"):
        try:
            options["root_certificate"] = Path(authorities).expanduser().read_bytes()
        except OSError as error:
            raise StorageUnavailableError(f"AWS_CA_BUNDLE cannot be read: {error}") from None
    return AwsSettings(config, options, credentials)


def _variable(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def _read_profile(name: str) -> tuple[Mapping[str, Any], "S3CredentialProvider"]:
    # Only here, since it takes a while to load, and most deployments name no profile.
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        session = Session()
        profile = session.get_scoped_config()
        services = session.full_config.get("services", {}).get(profile.get("services"), {})
        # A profile that lacks credentials must not end up with the machine's own.
        for machine in ("container-role", "iam-role"):
            session.get_component("credential_provider").remove(machine)
        credentials = session.get_credentials()
    except BotoCoreError as error:
        raise StorageUnavailableError(f"AWS_PROFILE is {name!r}. {error}") from None
    if credentials is None:
        remedy = "Unset it to use the machine's role."
        raise StorageUnavailableError(f"AWS_PROFILE is {name!r}, with no credentials. {remedy}")

    def provide() -> "S3Credential":
        current = credentials.get_frozen_credentials()
        return {
            "access_key_id": current.access_key,
            "secret_access_key": current.secret_key,
            "token": current.token,
            "expires_at": datetime.now(UTC) + _CREDENTIALS_LIFE,
        }

    return profile | services.get("s3", {}), provide
