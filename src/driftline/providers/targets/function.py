"""The `python:` target: a synchronous or asynchronous function."""

import asyncio
import contextvars
import importlib
import importlib.util
import inspect
import json
import sys
import sysconfig
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from driftline.core.config.loader import find_target_directory
from driftline.core.config.settings import TargetSettings
from driftline.core.errors import InputError
from driftline.core.execution.call_collector import collect_calls
from driftline.core.models.messages import Reply, Request
from driftline.core.models.run import TargetIdentity
from driftline.core.models.usage import Usage
from driftline.core.text.hashing import compute_digest
from driftline.core.text.json_rows import decode_row
from driftline.core.text.json_snapshots import copy_as_json
from driftline.providers.dialects.request_bodies import build_openai_messages, build_openai_tools
from driftline.providers.response_parsing import parse_program_data, parse_program_text
from driftline.providers.steps import build_captured_steps
from driftline.providers.targets.base import (
    MAX_REPLY_BYTES,
    REPLY_TOO_LONG_MESSAGE,
    Target,
    TargetError,
    TargetResponse,
    describe_exception,
    require_single_turn,
)
from driftline.providers.targets.program import TargetProgram, find_module_files, locate_program

type TargetFunction = Callable[..., Any]
_REQUEST_PARTS = ("prompt", "system", "messages", "tools", "request")


class FunctionTarget(Target):
    """Calls a function with the parts of the request that its signature names."""

    is_program = True
    setting_names = ("reply_path",)

    def __init__(self, settings: TargetSettings, function: TargetFunction | None = None) -> None:
        super().__init__(settings)
        self._explicit_function = function
        self._reference = _get_reference(function) if function else self.address
        module, _, name = self._reference.rpartition(":")
        if not (module and name):
            raise InputError(f"'python:{self._reference}' names no function.", "Write it as python:MODULE:FUNCTION.")

    @cached_property
    def function(self) -> TargetFunction:
        """The function, imported on first use. Raises InputError."""
        return self._explicit_function or _load_function(self._reference, find_target_directory(self.settings.id))

    @cached_property
    def _arguments(self) -> tuple[list[str], dict[str, str]]:
        """The request parts to pass by position and by keyword. A first parameter of another name takes the prompt."""
        try:
            parameters = list(inspect.signature(self.function).parameters.values())
        except ValueError:  # some built-in functions have no signature
            return ["prompt"], {}
        positional_parts, keyword_parts = [], {}
        for index, parameter in enumerate(parameters):
            default_part = "" if index or parameter.kind == parameter.VAR_KEYWORD else "prompt"
            part = parameter.name if parameter.name in _REQUEST_PARTS else default_part
            if part and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                keyword_parts[parameter.name] = part
            elif part:
                positional_parts.append(part)
            elif parameter.default is parameter.empty and not parameter.kind.name.startswith("VAR_"):
                raise InputError(
                    f"{self._reference} needs {parameter.name!r}.",
                    f"Supported parameter names: {', '.join(_REQUEST_PARTS)}.",
                )
        if {"prompt", "messages", "request"}.isdisjoint((*positional_parts, *keyword_parts.values())):
            raise InputError(f"{self._reference} takes no prompt.", "Give it a parameter named prompt or messages.")
        return positional_parts, keyword_parts

    @cached_property
    def _request_parts(self) -> set[str]:
        positional_parts, keyword_parts = self._arguments
        return {*positional_parts, *keyword_parts.values()}

    @property
    def supports_system_prompt(self) -> bool:
        return not self._request_parts.isdisjoint(("system", "messages", "request"))

    @property
    def identity(self) -> TargetIdentity:
        return self._build_identity("python", self._reference)

    def _get_key_inputs(self) -> object:
        # Every lambda in a module has the same name.
        code = getattr(self._explicit_function, "__code__", None)
        constants = [repr(value) for value in code.co_consts if isinstance(value, str | int | float)] if code else []
        return self._reference, code and (code.co_code, code.co_names, constants)

    def get_program(self) -> TargetProgram:
        directory = find_target_directory(self.settings.id)
        if not self._explicit_function:
            _make_importable(directory)
        files = (str(directory / file) for file in find_module_files(self._reference.rpartition(":")[0]))
        paths = [*files, sysconfig.get_path("purelib")]
        return locate_program(paths, _get_bound_values(self._explicit_function))

    async def open(self) -> None:
        _ = self._request_parts

    async def fetch_response(self, request: Request) -> TargetResponse:
        request = self._apply_parameters(request)
        values: dict[str, Any] = {"prompt": request.prompt, "system": request.system, "request": request}
        if "tools" in self._request_parts:
            values["tools"] = copy_as_json(build_openai_tools(request))
        if "messages" in self._request_parts:
            values["messages"] = build_openai_messages(request, include_system="system" not in self._request_parts)
        elif "request" not in self._request_parts:
            require_single_turn(request, "Give the function a parameter named messages or request.")
        positional_parts, keyword_parts = self._arguments
        keywords = {name: values[part] for name, part in keyword_parts.items()}
        with collect_calls() as captured_calls:
            result = await call_function(partial(self.function, *map(values.get, positional_parts), **keywords))
        try:
            response = self._parse_result(result)
            if steps := response.steps or build_captured_steps(captured_calls):
                steps = _normalize_reply(Reply(steps=steps)).steps
            return msgspec.structs.replace(response, reply=_normalize_reply(response.reply), steps=steps)
        except (TypeError, ValueError) as error:
            raise TargetError(f"The function's return value cannot be stored: {describe_exception(error)}") from None

    def _parse_result(self, result: object) -> TargetResponse:
        if isinstance(result, Reply):
            return TargetResponse(result, usage=result.usage or Usage())
        data = copy_as_json(result)
        if isinstance(data, str) and not self.settings.reply_path:
            return parse_program_text(data, self.settings)
        if data is None:
            raise TargetError(f"The function returned {type(result).__name__}.", "Return the reply's text.")
        return parse_program_data(data, self.settings)


def _normalize_reply(reply: Reply) -> Reply:
    """Return `reply` as it would be read back from JSON: NaN becomes null, and a lone surrogate U+FFFD."""
    try:
        content = msgspec.json.encode(reply)
    except UnicodeEncodeError:
        content = msgspec.json.encode(decode_row(json.dumps(msgspec.to_builtins(reply)).encode()))
    if len(content) > MAX_REPLY_BYTES:
        raise TargetError(REPLY_TOO_LONG_MESSAGE)
    return msgspec.json.decode(content, type=Reply)


async def call_function(function: partial[Any]) -> Any:
    """Return the result of `function`, in a thread if it is synchronous. Any exception becomes TargetError."""
    try:
        result = function() if inspect.iscoroutinefunction(function) else await _run_in_thread(function)
        return await result if inspect.isawaitable(result) else result
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise TargetError("The function raised CancelledError.") from None
    except TargetError:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001
        raise _wrap_exception(error) from None


def _run_in_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # noqa: BLE001
            future.set_exception(_wrap_exception(error))

    # An executor's threads are joined at exit, so one hung call would keep the process alive.
    threading.Thread(target=contextvars.copy_context().run, args=(run_function,), daemon=True).start()
    return asyncio.wrap_future(future)


def _wrap_exception(error: BaseException) -> TargetError:
    return TargetError(f"The function raised {describe_exception(error)}")


def _get_bound_values(function: TargetFunction | None) -> list[str]:
    """Return the scalar values in a closure or `partial`, which distinguish two functions with the same code."""
    if isinstance(function, partial):
        values = [*function.args, *function.keywords.values()]
    else:
        values = list(inspect.getclosurevars(function).nonlocals.values()) if inspect.isfunction(function) else []
    return [ascii(value) for value in values if isinstance(value, str | int | float)]


def _get_reference(function: TargetFunction) -> str:
    unwrapped = function.func if isinstance(function, partial) else function
    module = getattr(unwrapped, "__module__", None) or "builtins"
    return f"{module}:{getattr(unwrapped, '__qualname__', type(unwrapped).__name__)}"


def _load_function(reference: str, directory: Path) -> TargetFunction:
    source, _, name = reference.rpartition(":")
    _make_importable(directory)
    try:
        module = (
            _import_file((directory / source).resolve()) if source.endswith(".py") else importlib.import_module(source)
        )
    except (Exception, SystemExit) as error:  # noqa: BLE001
        cause = f"{source} could not be imported: {describe_exception(error)}"
        raise InputError(cause, "Check the name, and that driftline runs in your application's environment.") from None
    function: object = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        raise InputError(f"{source} has no function named {name!r}.", "Write it as python:MODULE:FUNCTION.")
    return function


def _make_importable(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.insert(0, str(directory))
    importlib.invalidate_caches()


def _import_file(path: Path) -> ModuleType:
    # The stem alone may collide with another module, as that of json.py does.
    name = f"{path.stem}_{compute_digest(str(path))}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        assert spec.loader
        _make_importable(path.parent)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
