"""Send HTTP requests to one origin."""

import base64
import ipaddress
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit
lazy from urllib.request import getproxies, proxy_bypass

lazy import aiohttp
lazy from aiohttp import ClientResponse
lazy from yarl import URL

from driftline.core.errors import InputError
from driftline.core.models.base import Record
from driftline.core.text.formatting import truncate_text
from driftline.core.text.json_rows import MalformedRow, decode_row
from driftline.core.version import VERSION
from driftline.providers.targets.base import (
    MAX_REPLY_BYTES,
    REPLY_TOO_LONG_MESSAGE,
    ConnectError,
    RetryableError,
    TargetConfigError,
    TargetError,
)

CONNECT_TIMEOUT_SECONDS = 10
MAX_REDIRECTS = 3
_HTTP_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
_MIN_SECRET_LENGTH = 4


class HttpResponse(Record, frozen=True):
    """Header names are in lower case. `json` is None if the body is not JSON."""

    status: int
    headers: dict[str, str]
    body: bytes
    json: Any

    @property
    def text(self) -> str:
        return self.body.decode("utf-8-sig", "replace")


def split_url(url: str, setting_name: str) -> SplitResult:
    """Return the parts of an http(s) `url`. Raise InputError without quoting it, since it may contain a key."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme in ("http", "https") and re.fullmatch(r"[\w.:%-]+", host) and parts.port != 0:
            return parts
    raise InputError(f"{setting_name} is not a valid URL.", "Write it as https://HOST/PATH, with a literal host name.")


def get_public_url(parts: SplitResult) -> str:
    """Return the URL without its user information and query."""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def validate_http_tokens(names: Iterable[str], noun: str) -> None:
    """Raise InputError unless each of `names` is a valid HTTP method or header name."""
    if not all(re.fullmatch(_HTTP_TOKEN, name, re.ASCII) for name in names):
        raise InputError(f"The target has an invalid {noun}.", "Use only letters, digits and hyphens in it.")


class HttpConnection:
    """A connection pool for one origin, without cookies or retries. `secrets` are masked in error messages."""

    def __init__(
        self, url: SplitResult, headers: Mapping[str, str], secrets: Iterable[str], *, keep_alive: bool
    ) -> None:
        self._origin = URL(get_public_url(url._replace(path="")))
        self._secrets = _expand_secrets([*secrets, unquote(url.password or ""), *dict(parse_qsl(url.query)).values()])
        default_headers = {"user-agent": f"driftline/{VERSION}"} | {
            name.lower(): value for name, value in headers.items()
        }
        if url.username is not None:
            basic_token = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
            default_headers["authorization"] = f"Basic {basic_token}"
            self._secrets.insert(0, basic_token)
        if invalid_names := [name for name, value in default_headers.items() if not value.isprintable()]:
            raise InputError(
                f"The header {invalid_names[0]} contains a line break or control character.", "Correct its value."
            )
        self._proxy = _get_proxy(url)
        self._session = aiohttp.ClientSession(
            # Without keep-alive, no request is lost to a connection that the server closed while it was idle.
            connector=aiohttp.TCPConnector(limit=0, force_close=not keep_alive),
            headers={name: value for name, value in default_headers.items() if value},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_TIMEOUT_SECONDS),
        )
        # aiohttp would send a GET or PUT twice when the server disconnects, and has no public option for that.
        self._session._retry_connection = False

    def build_url(self, path_and_query: str) -> URL:
        """Return the URL of `path_and_query` at this origin. Existing percent-encoding is preserved."""
        return URL(f"{self._origin}{quote(path_and_query, safe='%/?:@!$&()*+,;=[]')}", encoded=True)

    def excerpt_message(self, message: str) -> str:
        """Return the start of a server's `message`, with every echoed key and header value masked."""
        for secret in self._secrets:
            message = message.replace(secret, "***")
        return truncate_text(message, 200)

    async def send_request(self, method: str, url: URL, body: bytes | None) -> HttpResponse:
        """Send a request and read the response, following only a 307 or 308 within the origin."""
        try:
            for _ in range(MAX_REDIRECTS + 1):
                pending_request = self._session.request(
                    method, url, data=body, allow_redirects=False, proxy=self._proxy
                )
                async with pending_request as response:
                    if response.status not in (307, 308) or "location" not in response.headers:
                        return await _read_response(response)
                    url = url.join(URL(response.headers["location"]))
                if url.origin() != self._origin.origin():
                    raise TargetConfigError(
                        "The target redirects to another host.", "Use the final URL as the target id."
                    )
        except aiohttp.ClientSSLError:
            cause = f"No trusted TLS connection to {self._origin}."
            raise TargetConfigError(cause, "Check the scheme, or set SSL_CERT_FILE to your CA bundle.") from None
        except aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError:
            route = " through the proxy" if self._proxy else ""
            raise ConnectError(f"Could not connect to {self._origin}{route}.") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # The error's own text can contain the URL and the headers.
            raise RetryableError(f"The request to {self._origin} was interrupted ({type(error).__name__}).") from None
        raise TargetConfigError(
            f"The target redirected more than {MAX_REDIRECTS} times.", "Use the final URL as the target id."
        )

    async def close(self) -> None:
        await self._session.close()


async def _read_response(response: ClientResponse) -> HttpResponse:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise TargetError(REPLY_TOO_LONG_MESSAGE)
    headers = {name.lower(): value for name, value in response.headers.items()}
    content = bytes(body)
    return HttpResponse(response.status, headers, content, parse_json(content.removeprefix(b"\xef\xbb\xbf")))


def parse_json(text: str | bytes) -> Any:
    """Return `text` decoded by the rules for log rows, or None if it is not JSON."""
    try:
        value = decode_row(text.encode() if isinstance(text, str) else text)
    except ValueError, RecursionError:
        return None
    return None if isinstance(value, MalformedRow) else value


def _expand_secrets(values: Iterable[str]) -> list[str]:
    # A server may echo the token of "Bearer TOKEN" alone.
    forms = {form for value in values for form in (value, value.rpartition(" ")[2], quote(value, safe=""))}
    return sorted((form for form in forms if len(form) >= _MIN_SECRET_LENGTH), key=len, reverse=True)


def _get_proxy(url: SplitResult) -> str | None:
    host = url.hostname or ""
    try:
        address = ipaddress.ip_address(host)
        is_local = address.is_loopback or address.is_unspecified
    except ValueError:
        is_local = host.rstrip(".").rpartition(".")[2] == "localhost"
    return None if is_local or proxy_bypass(host) else getproxies().get(url.scheme)
