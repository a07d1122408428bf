"""Send requests to one target, for the tests of each target type."""

import asyncio
import shlex
import sys
from pathlib import Path

from driftline.core.config.settings import RunSettings, TargetSettings
from driftline.core.errors import DriftlineError
from driftline.core.models.messages import Attachment, Message, Request, Tool, ToolCall
from driftline.providers.targets import TargetClient

SIMPLE_REQUEST = Request("hi")
SPECIAL_CHARACTERS = 'a "b" \\ \n&x=1/../?#%41 {{system}} ${HOME} $(id) é'
RETRY_IMMEDIATELY = {"retry-after": "0"}
AGENT_REQUEST = Request(
    "Where is it?",
    "Be brief.",
    history=(Message("user", "Hello"), Message("assistant", "Hi")),
    steps=(
        Message("assistant", tool_calls=(ToolCall("find", {"id": 1}), ToolCall("eta", {}))),
        Message("tool", "Friday", name="eta"),
        Message("tool", "Leeds", name="find"),
    ),
    attachments=(Attachment("image", url="https://example.com/a.png"),),
    tools=(Tool("find", "Finds.", {"type": "object"}),),
    parameters={"temperature": 0.2, "seed": 1, "max_tokens": 50, "stop": ["END"], "tool_choice": "required"},
)


def send_requests(requests, limits=None, function=None, concurrently=False, **settings):
    """Return the response or the DriftlineError for each of `requests`."""

    async def try_request(client, request):
        try:
            return await client.send_request(request)
        except DriftlineError as error:
            return error

    async def send_each_request():
        async with TargetClient(TargetSettings(**settings), RunSettings(**limits or {}), function) as client:
            if concurrently:
                return await asyncio.gather(*(try_request(client, request) for request in requests))
            return [await try_request(client, request) for request in requests]

    return asyncio.run(send_each_request())


def send_request(request=SIMPLE_REQUEST, **settings):
    return send_requests([request], **settings)[0]


def get_model_settings(server, prefix="openai"):
    return {"id": f"{prefix}:m", "base_url": server.url}


def create_client(function=None, **settings):
    return TargetClient(TargetSettings(**settings), RunSettings(), function)


def build_error_response(status, headers=None, **fields):
    return status, headers or {}, {"error": {"message": "no", **fields}}


def respond_in_order(*responses):
    remaining = iter(responses)
    return lambda _: next(remaining)


def write_script_target(source):
    Path("app.py").write_text(source)
    return f"exec:{shlex.quote(sys.executable)} app.py"
