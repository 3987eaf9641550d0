"""Who may read and who may write."""

import hmac
import ipaddress
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache

from starlette.exceptions import HTTPException

OPEN_PATHS = re.compile(r"/|/healthz|/page/.*")  # they show nothing of the index
WRITE_METHODS = ("PUT", "PATCH", "DELETE")

Headers = Mapping[bytes, bytes]


def is_loopback(host: str) -> bool:
    """Return whether a name or address can only be reached from this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Access:
    """The rules for one service. Writes need the token, and so do reads if the service is `public`."""

    def __init__(self, token: str | None, public: bool, allowed_hosts: Iterable[str]) -> None:
        self._tokens = _encodings(token) if token else set()
        self._public = public
        self._allowed_hosts = frozenset(map(_without_port, allowed_hosts))

    def check(self, method: str, path: str, headers: Headers) -> None:
        """Raise an HTTPException with the status 401 or 403, unless the request is allowed."""
        if self._has_token(headers):
            return
        # Another site can point its own name at 127.0.0.1, and browsers then count its pages as ours.
        if not self._public and not _is_allowed(headers.get(b"host", b""), self._allowed_hosts):
            raise HTTPException(
                403, "without the token, this service answers only to localhost and to names given by --allow-host."
            )
        writes = method in WRITE_METHODS
        if not writes and OPEN_PATHS.fullmatch(path):
            return
        if _is_from_another_site(headers):
            raise HTTPException(403, "another site's page may not use this service.")
        if writes and not self._tokens:
            raise HTTPException(403, "writes are off. Start the service with CBIR_FAISS_TOKEN set.")
        if writes or self._public:
            cause = "the token is wrong." if b"authorization" in headers else "this needs the token."
            raise HTTPException(401, f"{cause} Send it as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and any(hmac.compare_digest(given.strip(), each) for each in self._tokens)


def _encodings(token: str) -> set[bytes]:
    """Return the bytes that clients send for a token: curl sends UTF-8, and browsers and `requests` Latin-1."""
    composed, decomposed = unicodedata.normalize("NFC", token), unicodedata.normalize("NFD", token)
    encodings = {text.encode(errors="surrogateescape") for text in (token, composed, decomposed)}
    with suppress(UnicodeEncodeError):
        encodings.add(composed.encode("latin-1"))
    return encodings


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host).strip("[]").lower()


@lru_cache(64)
def _is_allowed(host_header: bytes, allowed_hosts: frozenset[str]) -> bool:
    host = _without_port(host_header.decode("latin-1"))
    return host in allowed_hosts or is_loopback(host)


def _is_from_another_site(headers: Headers) -> bool:
    # The browser's own verdict comes first, as it still holds when a proxy has rewritten Host.
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    # Browsers leave that header out over plain HTTP. Another site's page can't set X-Forwarded-Host.
    origin = headers.get(b"origin")
    return bool(origin and origin.partition(b"://")[2] not in (headers.get(b"host"), headers.get(b"x-forwarded-host")))
