from fastapi import APIRouter, Request, Response

from fairhead_api.auth.authenticator import unauthorized
from fairhead_api.auth.middleware import COOKIE, SIGN_IN
from fairhead_api.dependencies import CallerDep, DatabaseDep
from fairhead_store.api_keys import SIGN_IN_PREFIX, SIGN_IN_SECONDS, sign_in, sign_out

router = APIRouter(prefix=SIGN_IN, tags=["console"])


@router.post("", status_code=204)
def start_sign_in(
    caller: CallerDep, database: DatabaseDep, request: Request, response: Response
) -> None:
    """Trades a key for the console's cookie, which ends after 12 hours or with the key."""
    if caller.key_id is None or (caller.secret or "").startswith(SIGN_IN_PREFIX):
        raise unauthorized("missing_key", "Signing in takes an API key.")
    # Behind a proxy, only the browser knows whether it speaks TLS.
    is_secure = request.headers.get("origin", str(request.url)).startswith("https:")
    token = sign_in(database, caller.key_id)
    response.set_cookie(
        COOKIE, token, SIGN_IN_SECONDS, secure=is_secure, httponly=True, samesite="strict"
    )


@router.delete("", status_code=204)
def end_sign_in(caller: CallerDep, database: DatabaseDep, response: Response) -> None:
    sign_out(database, caller.secret or "")
    response.delete_cookie(COOKIE)
