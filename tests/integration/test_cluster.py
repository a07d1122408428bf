"""The same results from a real Dask cluster on loopback."""

import itertools
import json
import os
import signal
import threading
import time
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from inline_snapshot import snapshot

import driftline
from driftline.core.execution import progress

from support.cli import run_cli, write_rows
from support.mock_llm import serve_model


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    directory = str(tmp_path_factory.mktemp("dask"))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=directory, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.wait_for_workers(2, timeout=120)
    return shared_cluster


def get_scheduler_options(cluster):
    return "--scheduler", cluster.scheduler.address


def kill_worker(cluster):
    os.kill(min(cluster.run(os.getpid).values()), signal.SIGKILL)


def make_rows(first, count):
    replies = ("Order {} is on its way. Write to sam{}@post.net." + " More soon." * 40, '{{"order": {}, "n": {}}}', "")
    return [
        {"prompt": f"Where is order {n}?", "response": replies[n % 3].format(n, n % 7)}
        for n in range(first, first + count)
    ]


def test_cluster_output_equals_serial(cluster):
    logs = [write_rows(f"{n}.jsonl", make_rows(n * 400, 500)) for n in range(6)]
    for command in ("import", "suite"):
        run_cli(command, *logs, "--out", "serial", "--processes", 1, expected_exit_code=0)
        run_cli(command, *logs, "--out", "spread", *get_scheduler_options(cluster), expected_exit_code=0)
        assert Path("spread").read_bytes() == Path("serial").read_bytes()
        Path("serial").unlink()
        Path("spread").unlink()
    with driftline.on_cluster(cluster.scheduler.address):
        distributed_result = driftline.cluster(logs)
    assert distributed_result == driftline.cluster(logs)


def test_import_survives_worker_death(cluster):
    logs = [write_rows(f"{n}.jsonl", make_rows(n * 50, 50)) for n in range(30)]
    driftline.import_logs(logs, "serial")
    reports = itertools.count()

    def kill_once(_):
        if next(reports) == 3:
            kill_worker(cluster)

    with driftline.on_cluster(cluster.scheduler.address), progress.observe_progress(kill_once):
        driftline.import_logs(logs, "spread")
    assert next(reports) > 3
    assert Path("spread").read_bytes() == Path("serial").read_bytes()


def make_suite(count):
    write_rows("log.jsonl", [{"prompt": f"Where is order {n}?", "response": "On its way."} for n in range(count)])
    driftline.build_suite("log.jsonl", "suite.json", all_cases=True)


def run_eval(server, *options, expected_exit_code):
    return json.loads(
        run_cli(
            "eval", "suite.json", "--target", server.origin, "--json", *options, expected_exit_code=expected_exit_code
        ).stdout
    )


def test_rate_limit_spans_workers(cluster):
    make_suite(16)
    times = []

    def build_reply(request):
        times.append(time.monotonic())
        return 200, {}, "" if "order 3" in str(request) else "On its way."

    with serve_model(build_reply) as server:
        local = run_eval(server, expected_exit_code=1)
        del times[:]
        distributed_result = run_eval(
            server, *get_scheduler_options(cluster), "--workers", 16, "--rate-limit", 300, expected_exit_code=1
        )
    assert (distributed_result["cases"], distributed_result["counts"]) == (local["cases"], local["counts"])
    assert len(times) == 16
    assert times[-1] - times[0] > 10 * 0.2


def test_workers_call_target(cluster):
    make_suite(8)
    test_pid = os.getpid()
    options = driftline.RunOptions(target=lambda _: "" if os.getpid() == test_pid else "On its way.")
    with driftline.on_cluster(cluster.scheduler.address):
        report = driftline.evaluate("suite.json", options=options)
    assert report.counts.passed == 8


@pytest.mark.parametrize("is_idempotent", [True, False])
def test_worker_death_repeats_no_side_effect(cluster, is_idempotent):
    make_suite(12)
    arrivals = itertools.count(1)
    killed = threading.Event()

    def build_reply(_):
        if next(arrivals) == 4:
            kill_worker(cluster)
            killed.set()
        killed.wait(60)
        return 200, {}, "On its way."

    with serve_model(build_reply) as server:
        report = run_eval(
            server,
            *get_scheduler_options(cluster),
            *(["--safe-to-repeat"] if is_idempotent else []),
            expected_exit_code=0 if is_idempotent else 3,
        )
        if not is_idempotent:
            assert len({str(request) for request in server.requests}) == len(server.requests)
            assert report["counts"]["ungraded"] >= 2
            report = run_eval(server, "--rerun", "errored", expected_exit_code=0)
    assert report["counts"]["passed"] == 12


def test_invalid_scheduler_address():
    write_rows("log.jsonl", make_rows(0, 1))
    error_output = run_cli("cluster", "log.jsonl", "--scheduler", "nonsense://x", expected_exit_code=2).stderr
    assert error_output.split(": ")[1] == snapshot("Cannot reach a scheduler at nonsense://x")
