"""Import a growing log continuously into a file of redacted observations."""

import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from driftline.core.config.loader import ensure_config
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, lock_path
from driftline.core.io.output_guard import validate_output_paths
from driftline.core.models.import_stats import Tally
from driftline.importers.watch.buffer import TraceBuffer
from driftline.importers.watch.checkpoint import CheckpointedOutput
from driftline.importers.watch.tailer import LogTailer

MAX_INTERVAL_SECONDS = 86_400


class WatchReport(Tally):
    """The counts of one `watch` call. `gaps` counts the files that disappeared, possibly with unread rows.

    `split_traces` counts the traces that received rows after their earlier rows were written.
    """

    gaps: int = 0
    split_traces: int = 0


def watch(
    log: PathLike,
    out: PathLike,
    *,
    once: bool = False,
    interval: float = 1.0,
    from_end: bool = False,
    config: Config | None = None,
    stop: threading.Event | None = None,
    progress: Callable[[WatchReport], None] | None = None,
) -> WatchReport:
    """Append the new rows of the JSONL file `log` to `out` until `stop` is set, or, with `once`, until none is left.

    A later call resumes where this one ended, even after a crash. `interval` is the polling period in seconds.
    `from_end` skips the existing rows when `out` is new. `progress` receives the running totals.
    """
    log, out = Path(log), Path(out)
    config, stop, report = ensure_config(config), stop or threading.Event(), WatchReport()
    try:
        _validate_arguments(log, out, once, interval)
        with lock_path(out, timeout_seconds=0):
            output = CheckpointedOutput(out, log)
            saved_position = output.recover_position()
            with closing(LogTailer(log, out, saved_position)) as tailer:
                if saved_position is None:
                    for _ in tailer.read_blocks() if from_end else ():
                        pass
                    output.initialize_checkpoint(tailer.position)
                buffer = TraceBuffer(config, output.recent_keys)
                while True:
                    if progress:
                        progress(report)
                    for block in tailer.read_blocks(defer_rotation=not once):
                        buffer.add_block(block, tailer.position)
                        _flush_buffer(buffer, output, report, force=False)
                        report.gaps = tailer.gap_count
                        if progress:
                            progress(report)
                        if stop.is_set():
                            break
                    _flush_buffer(buffer, output, report, force=once)
                    if buffer.is_empty:
                        output.append_rows(b"", tailer.position, buffer.recent_keys)
                    report.gaps = tailer.gap_count
                    if once or stop.wait(interval):
                        return report
    except OSError as error:
        raise InputError(
            f"Cannot use {error.filename or out}: {error.strerror}.", "Check the path and the disk, then watch again."
        ) from None


def _validate_arguments(log: Path, out: Path, once: bool, interval: float) -> None:
    if not 0 < interval <= MAX_INTERVAL_SECONDS:
        raise InputError(
            f"`interval` must be above 0 and at most {MAX_INTERVAL_SECONDS} seconds; got {interval}.",
            "Change --interval.",
        )
    validate_output_paths({"--out": out}, [log])
    if str(log) == "-" or log.suffix == ".gz" or (log.exists() and not log.is_file()):
        raise InputError(
            f"{log} is not a regular, uncompressed file, so it cannot be followed.", "Read it with `driftline import`."
        )
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not a regular file.", "Pass a file path as --out.")
    if once and not log.exists() and not out.exists():
        raise InputError(f"{log} does not exist.", "Check the path, or leave out --once to wait for it.")


def _flush_buffer(buffer: TraceBuffer, output: CheckpointedOutput, report: WatchReport, *, force: bool) -> None:
    if result := buffer.flush_blocks(force=force):
        output.append_rows(result.rows, result.position, buffer.recent_keys)
        report.merge_stats(result.stats)
        report.split_traces += result.split_count
