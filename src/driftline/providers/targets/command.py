"""The `exec:` target: a program that is started once for each request."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath

import msgspec

from driftline.core.config.loader import find_target_directory
from driftline.core.config.settings import TargetSettings
from driftline.core.errors import InputError
from driftline.core.models.messages import Request
from driftline.core.models.run import TargetIdentity
from driftline.providers.credentials import mask_environment_keys
from driftline.providers.dialects.request_bodies import build_openai_messages
from driftline.providers.response_parsing import parse_program_data, parse_program_text
from driftline.providers.steps import find_steps
from driftline.providers.targets import reaper
from driftline.providers.targets.base import (
    MAX_REPLY_BYTES,
    REPLY_TOO_LONG_MESSAGE,
    Target,
    TargetConfigError,
    TargetError,
    TargetResponse,
    require_single_turn,
)
from driftline.providers.targets.program import SCRIPT_SUFFIXES, TargetProgram, find_module_files, locate_program
from driftline.providers.transport import parse_json

# How long a child of the command may keep the output open after the command has ended.
OUTPUT_CLOSE_TIMEOUT_SECONDS = 1
_MAX_STDERR_BYTES, _EXCERPT_LENGTH = 8192, 300
_SCRIPT_PATH = rf"[\w./\\ -]+\.({SCRIPT_SUFFIXES})"
_SHELL_OPERATORS = {"|", "||", "&&", ">", ">>", "<", "2>", "2>&1"}
_HAS_PROCESS_GROUPS = os.name == "posix"


class _ProcessOutput(asyncio.SubprocessProtocol):
    """Buffers a process's output. `finished` is set when it exits or `stdout` exceeds `MAX_REPLY_BYTES`."""

    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = b""
        self.finished = asyncio.Event()
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-_MAX_STDERR_BYTES:]
        elif len(self.stdout) <= MAX_REPLY_BYTES:
            self.stdout += data
        if len(self.stdout) > MAX_REPLY_BYTES:
            self.finished.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class CommandTarget(Target):
    """Runs a command with no shell, in a process group of its own."""

    is_program = True
    setting_names = ("reply_path", "input")

    def __init__(self, settings: TargetSettings) -> None:
        super().__init__(settings)
        try:
            self._argv = shlex.split(self.address)
        except ValueError as error:
            raise InputError(f"The command cannot be parsed: {error}.", "Check its quotes.") from None
        if _SHELL_OPERATORS.intersection(self._argv) or re.match(r"\w+=", self._argv[0]):
            raise InputError("The command uses shell syntax, but runs without a shell.", "Put it in a script.")
        if any(re.search(r"\{\{\s*prompt\s*\}\}", arg) for arg in self._argv):
            raise InputError("A command takes no {{prompt}}.", "Read standard input, or set input: argument.")
        self._directory = find_target_directory(settings.id)
        program = self._argv[0]
        self._program = program if PurePath(program).name == program else str(self._directory / program)
        self._reaper: subprocess.Popen[bytes] | None = None

    @property
    def supports_system_prompt(self) -> bool:
        return self.settings.input == "json"

    @property
    def identity(self) -> TargetIdentity:
        # Any other argument may be a key.
        script = [arg for arg in self._argv[1:3] if re.fullmatch(_SCRIPT_PATH, arg) and arg[0] != "-"][:1]
        endpoint = shlex.join([PurePath(self._argv[0]).name, *script])
        return self._build_identity("exec", endpoint, input=self.settings.input)

    def get_program(self) -> TargetProgram:
        arguments = self._argv[1:]
        argument_paths = [str(self._directory / (arg.partition("=")[2] or arg)) for arg in arguments if arg]
        modules = [file for flag, name in pairwise(arguments) if flag == "-m" for file in find_module_files(name)]
        return locate_program([shutil.which(self._program) or self._program, *argument_paths, *modules])

    async def open(self) -> None:
        if shutil.which(self._program) is None:
            raise InputError(f"{self._argv[0]!r} is not an executable file.", "Check its path and permissions.")
        if _HAS_PROCESS_GROUPS:
            self._reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", reaper.__file__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    async def close(self) -> None:
        if self._reaper:
            self._reaper.communicate()
            self._reaper = None

    async def fetch_response(self, request: Request) -> TargetResponse:
        output = _ProcessOutput()
        try:
            exit_code = await self._run_process(*self._build_invocation(request), output)
        except (OSError, ValueError) as error:
            raise TargetConfigError(f"The command did not start: {getattr(error, 'strerror', error)}.") from None
        if len(output.stdout) > MAX_REPLY_BYTES:
            raise TargetError(REPLY_TOO_LONG_MESSAGE)
        if exit_code:
            exit_reason = f"was killed by signal {-exit_code}" if exit_code < 0 else f"exited with {exit_code}"
            stderr = " ".join(mask_environment_keys(output.stderr.decode(errors="replace")).split())
            # Truncate at a space, because a partial key would not be redacted.
            stderr = stderr if len(stderr) <= _EXCERPT_LENGTH else "…" + stderr[-_EXCERPT_LENGTH:].partition(" ")[2]
            raise TargetError(f"The command {exit_reason}{': ' + stderr if stderr else '.'}")
        text = output.stdout.decode(errors="replace").removesuffix("\n").removesuffix("\r")
        if self.settings.reply_path:
            return parse_program_data(parse_json(text), self.settings)
        if self.settings.input == "json" and (isinstance(data := parse_json(text), dict) or find_steps(data, "")):
            return parse_program_data(data, self.settings, text)
        return parse_program_text(text, self.settings)

    def _build_invocation(self, request: Request) -> tuple[list[str], bytes]:
        """Return the argument list and the standard input that carry `request`."""
        if self.settings.input == "json":
            fields = msgspec.structs.asdict(self._apply_parameters(request))
            return self._argv, msgspec.json.encode(fields | {"messages": build_openai_messages(request)}) + b"\n"
        require_single_turn(request, "Set input: json, and read the request from standard input.")
        if self.settings.input == "text":
            return self._argv, request.prompt.encode()
        if request.prompt.startswith("-") and self._argv[-1] != "--":
            raise TargetError("The prompt would be read as an option.", "End the command with --, or set input: text.")
        return [*self._argv, request.prompt], b""

    async def _run_process(self, argv: list[str], stdin: bytes, output: _ProcessOutput) -> int | None:
        loop = asyncio.get_running_loop()
        start_task = loop.create_task(
            loop.subprocess_exec(lambda: output, *argv, cwd=self._directory, start_new_session=_HAS_PROCESS_GROUPS)
        )
        try:
            # Cancelling the start would leave an untracked process group.
            process, _ = await asyncio.shield(start_task)
            self._notify_reaper(f"+{process.get_pid()}")
            if isinstance(pipe := process.get_pipe_transport(0), asyncio.WriteTransport):
                pipe.write(stdin)
                pipe.write_eof()
            await output.finished.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(OUTPUT_CLOSE_TIMEOUT_SECONDS if output.exited.is_set() else 0):
                    await output.closed.wait()
            return process.get_returncode()
        finally:
            await self._terminate_process((await start_task)[0], output)

    async def _terminate_process(self, process: asyncio.SubprocessTransport, output: _ProcessOutput) -> None:
        try:
            if _HAS_PROCESS_GROUPS:
                reaper.kill_group(process.get_pid())
                self._notify_reaper(f"-{process.get_pid()}")
                await output.exited.wait()
        finally:
            process.close()

    def _notify_reaper(self, line: str) -> None:
        if self._reaper and self._reaper.stdin:
            with suppress(BrokenPipeError):
                self._reaper.stdin.write(f"{line}\n".encode())
