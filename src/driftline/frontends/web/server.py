"""Serve the site over HTTP on the loopback interface, authenticated by a random token."""

import asyncio
import errno
import html
import re
import secrets
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from driftline import api
from driftline.core.errors import DriftlineError, InputError
from driftline.frontends.web.site import Site, get_explanation_page_name
from driftline.reporting.html.environment import render_template

HOST = "127.0.0.1"
TOKEN_HEADER = "X-Driftline-Token"
_MAX_BODY_BYTES = 64 << 10
_PAGE_POLICY = re.compile(r'<meta http-equiv="Content-Security-Policy" content="([^"]*)">')
_STATUS_BY_ERROR: frozendict[type, int] = frozendict(
    {api.StaleSuiteError: 409, api.NotFoundError: 404, InputError: 422}
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Each URL contains the token, so no other origin (another port included) may get a Referer.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def _create_json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


def _create_html_response(page: str, status: int = 200) -> web.Response:
    """Return `page` with its Content-Security-Policy as a header, since a meta element cannot set frame-ancestors."""
    policy = html.unescape(next(_PAGE_POLICY.finditer(page))[1]) + "; frame-ancestors 'none'"
    return web.Response(text=page, status=status, content_type="text/html", headers={"Content-Security-Policy": policy})


def _create_error_response(
    request: web.Request, status: int, cause: str, next_step: str = "", base_path: str = ""
) -> web.Response:
    """Return an error response. `base_path` contains the token, so pass it only for an authenticated `request`."""
    if request.method == "POST":
        return _create_json_response({"message": f"{cause} {next_step}".strip()}, status)
    return _create_html_response(
        render_template("web/problem.html", cause=cause, next_step=next_step, base_path=base_path), status
    )


class _ReviewServer:
    def __init__(self, sources: api.CatalogSources, port: int, worker: ThreadPoolExecutor) -> None:
        self._sources, self._worker = sources, worker
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}
        self._catalog = api.RunCatalog(sources, [])
        self.token = secrets.token_urlsafe(32)
        # The token is a path prefix, which relative links inherit. A cookie would go to every port of the host.
        self.base_path = f"/{self.token}/"

    def _redirect_to_page(self, name: str) -> web.Response:
        return web.Response(status=303, headers={"Location": self.base_path + name})

    def _is_token(self, candidate: str | None) -> bool:
        return secrets.compare_digest((candidate or "").encode(errors="replace"), self.token.encode())

    @web.middleware
    async def handle_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        response = self._reject_unauthorized(request)
        if response is None:
            response = await self._call_handler(request, handler)
        response.headers.update(_HEADERS)
        return response

    def _reject_unauthorized(self, request: web.Request) -> web.StreamResponse | None:
        host, is_read = request.headers.get("Host"), request.method in ("GET", "HEAD")
        expected_origin = f"http://{host}"
        if (
            host not in self._hosts
            or request.headers.get("Origin", expected_origin if is_read else None) != expected_origin
        ):
            return _create_error_response(
                request, 403, "This request came from another site.", "Use the address in the terminal."
            )
        has_token = self._is_token(request.path.removeprefix("/").partition("/")[0])
        if has_token and (is_read or self._is_token(request.headers.get(TOKEN_HEADER))):
            return None
        next_step = "Open the whole address that `driftline view` printed. Each start has a new one."
        return _create_error_response(request, 403, "This page needs its token.", next_step)

    async def _call_handler(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPException as error:
            return _create_error_response(request, error.status, f"{error.reason}.", base_path=self.base_path)
        except msgspec.DecodeError as error:
            return _create_error_response(request, 400, f"The request body is not a valid review action: {error}.")
        except UnicodeDecodeError:
            return _create_error_response(request, 400, "The request is not UTF-8 text.")
        except DriftlineError as error:
            status = _STATUS_BY_ERROR.get(type(error), 500)
            return _create_error_response(request, status, error.cause, error.next_step, self.base_path)

    async def _run_in_worker[Output](self, operation: Callable[[Site], Output]) -> Output:
        def run_on_current_site() -> Output:
            if (entries := self._sources.list_entries()) != self._catalog.all_entries:
                self._catalog = api.RunCatalog(self._sources, entries)
            return operation(Site(self._catalog, self.token))

        return await asyncio.get_running_loop().run_in_executor(self._worker, run_on_current_site)

    async def handle_start(self, _: web.Request) -> web.Response:
        return self._redirect_to_page(await self._run_in_worker(Site.get_start_page_name))

    async def handle_page(self, request: web.Request) -> web.Response:
        return _create_html_response(
            await self._run_in_worker(lambda site: site.render_page(request.match_info["name"]))
        )

    async def handle_compare(self, request: web.Request) -> web.Response:
        keys = [request.query.get(side, "") for side in ("before", "after")]
        name = await self._run_in_worker(
            lambda site: get_explanation_page_name(*(site.runs.get_entry(key).key for key in keys))
        )
        return self._redirect_to_page(name)

    async def handle_review(self, request: web.Request) -> web.Response:
        action = msgspec.json.decode(await request.read(), type=api.ReviewAction)
        return _create_json_response(await self._run_in_worker(lambda site: api.apply_review_action(site.runs, action)))

    def create_application(self) -> web.Application:
        application = web.Application(middlewares=[self.handle_request], client_max_size=_MAX_BODY_BYTES)
        pages = {
            "": self.handle_start,
            "/": self.handle_start,
            "/compare": self.handle_compare,
            "/{name}": self.handle_page,
        }
        application.add_routes(web.get("/{token}" + path, handler) for path, handler in pages.items())
        application.add_routes([web.post("/{token}/review", self.handle_review)])
        return application


def create_listener(port: int) -> socket.socket:
    """Return a listening loopback socket. If `port` is 0, the system chooses a free port."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = "is in use by another program" if error.errno == errno.EADDRINUSE else "is not open to this user"
        raise InputError(f"Port {port} {cause}.", "Give another --port, or leave it out for a free one.") from None


def serve_site(sources: api.CatalogSources, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `on_ready` receives the URL, including the token, once the server accepts requests."""
    port = listener.getsockname()[1]

    async def run_server(server: _ReviewServer) -> None:
        runner = web.AppRunner(server.create_application(), access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            on_ready(f"http://{HOST}:{port}{server.base_path}")
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    # With one worker thread the catalog needs no lock, and a write in progress completes before exit.
    with ThreadPoolExecutor(1) as worker, suppress(KeyboardInterrupt):
        asyncio.run(run_server(_ReviewServer(sources, port, worker)))
