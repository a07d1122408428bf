"""The Jinja environment. Values are escaped by default, and an undefined variable raises an error."""

import json
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256

import msgspec
lazy import jinja2
lazy from jinja2 import Environment

from driftline.core.text.formatting import format_count, format_percent
from driftline.core.version import VERSION
from driftline.reporting.terminal.buffer import sanitize_xml_text
from driftline.reporting.views import audit as audit_view
from driftline.reporting.views import run as run_view


def _finalize_value(value: object) -> object:
    """Sanitize a string for XML, and round a float coordinate to one decimal place."""
    if type(value) is str:
        return sanitize_xml_text(value)
    return round(value, 1) if isinstance(value, float) else value


@cache
def _get_environment() -> Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("driftline.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize_value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(format_percent=format_percent, format_count=format_count, format_number="{:,}".format)
    environment.globals.update(version=VERSION, load_asset=load_asset, build_content_policy=build_content_policy)
    environment.globals.update(audit_view=audit_view, run_view=run_view)
    return environment


def render_template(template: str, **values: object) -> str:
    return _get_environment().get_template(template).render(values)


@cache
def load_asset(name: str) -> str:
    """Return the stylesheet or script `name` exactly as a page inlines it."""
    return render_template(name)


def build_content_policy(assets: Sequence[str] = ("style.css",), *, allows_connections: bool = False) -> str:
    """Return a content security policy that allows the inlined `assets` and, optionally, same-origin requests."""

    def format_hashes(suffix: str) -> str:
        digests = (sha256(load_asset(name).encode()).digest() for name in assets if name.endswith(suffix))
        return " ".join(f"'sha256-{b64encode(digest).decode()}'" for digest in digests) or "'none'"

    policy = f"default-src 'none'; style-src {format_hashes('.css')}; script-src {format_hashes('.js')}; img-src data:"
    return f"{policy}; base-uri 'none'; form-action 'self'" + ("; connect-src 'self'" if allows_connections else "")


def encode_script_json(value: object) -> str:
    """Encode `value` as JSON that cannot close its `<script>` element.

    The output is ASCII, because one emoji would make Python store the whole page at four bytes per character.
    """
    return json.dumps(value, default=msgspec.to_builtins, separators=(",", ":")).replace("<", r"\u003c")
