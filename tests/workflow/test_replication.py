"""The replication loop gives one result however it is run, stopped or resumed."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from distributed import Client
from pandas.testing import assert_frame_equal

import bayes_rt as brt
from bayes_rt.workflow.sampling import posterior
from bayes_rt.workflow.studies import replication

COUNT = 60
MODEL = "brt.pcm(brt.persons_by_items(persons=40, items=3, categories=3))"


def model(**priors):
    return brt.pcm(brt.persons_by_items(persons=40, items=3, categories=3), priors=priors)


@pytest.fixture(scope="module")
def unbroken():
    return brt.calibrate(model(), COUNT, cores=1, random_seed=7)


def assert_same(first, second):
    assert_frame_equal(first.ranks, second.ranks)
    assert_frame_equal(first.recovery, second.recovery, check_exact=True)


def finished(folder):
    return sum(path.read_bytes().count(b"\n") for path in folder.glob("*.jsonl"))


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


@contextlib.contextmanager
def in_the_midst(folder, action):
    """Do something from another thread once a few simulations have ended, and see that more were to come."""
    done = []

    def act():
        wait_for(lambda: finished(folder) >= 5)
        action()
        done.append(finished(folder))

    thread = threading.Thread(target=act)
    thread.start()
    yield
    thread.join()
    assert done[0] < COUNT


def test_two_workers_give_the_same_even_if_one_is_killed(unbroken, tmp_path):
    def kill_a_worker():
        next(
            child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())
        ).kill()

    with in_the_midst(tmp_path, kill_a_worker):
        assert_same(unbroken, brt.calibrate(model(), COUNT, cores=2, random_seed=7, checkpoint=tmp_path))


def test_any_executor_gives_the_same_and_each_worker_compiles_once(unbroken, monkeypatch):
    made, density = [], posterior.GraphDensity
    monkeypatch.setattr(
        posterior, "GraphDensity", lambda *given: made.append(threading.get_ident()) or density(*given)
    )
    with ThreadPoolExecutor(2) as pool:
        assert_same(unbroken, brt.calibrate(model(), COUNT, executor=pool, random_seed=7))
    workers = [thread for thread in made if thread != threading.get_ident()]
    assert len(workers) == len(set(workers)) == 2


def test_a_killed_run_resumes_and_other_inputs_reuse_nothing(unbroken, tmp_path, monkeypatch):
    code = (
        f"import sys, bayes_rt as brt; brt.calibrate({MODEL}, {COUNT}, cores=1, random_seed=7, "
        "checkpoint=sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path]) as process:
        wait_for(lambda: finished(tmp_path) >= 5)
        process.send_signal(signal.SIGKILL)
    kept, (path,) = finished(tmp_path), tmp_path.glob("*.jsonl")
    with path.open("a") as file:
        file.write('[59, {"status": "o')
    calls, replicate_one = [], replication._replicate_one
    monkeypatch.setattr(
        replication, "_replicate_one", lambda *given: calls.append(1) or replicate_one(*given)
    )
    assert_same(unbroken, brt.calibrate(model(), COUNT, cores=1, random_seed=7, checkpoint=tmp_path))
    assert 0 < len(calls) == COUNT - kept
    for other, seed in (
        (model(ability_sd=brt.Prior("LogNormal", mu=0, sigma=0.61)), 7),
        (model(), 8),
        (model(), None),
    ):
        calls.clear()
        brt.calibrate(other, 3, cores=1, random_seed=seed, checkpoint=tmp_path)
        assert len(calls) == 3
    for stray in (".DS_Store", "seed-1 (conflicted copy)"):
        (tmp_path / stray).write_bytes(b"\0")
    brt.calibrate(model(), 3, cores=1, checkpoint=tmp_path)
    assert len(calls) == 3
    monkeypatch.setattr(replication, "source_digest", lambda: "of other code")
    brt.calibrate(model(), 3, cores=1, checkpoint=tmp_path)
    assert len(calls) == 6


def test_a_dask_cluster_gives_the_same_even_if_a_worker_is_killed(unbroken, tmp_path):
    address, dask = tmp_path / "scheduler.json", [sys.executable, "-m", "dask"]
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        address,
    ]
    commands = [
        ["scheduler", "--port", "0", *common],
        *[["worker", "--nthreads", "1", "--no-nanny", *common]] * 2,
    ]
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((tmp_path / "dask.log").open("w"))
        processes = [
            stack.enter_context(subprocess.Popen([*dask, *command], stdout=log, stderr=log, cwd=tmp_path))
            for command in commands
        ]
        for process in processes:
            stack.callback(process.kill)
        wait_for(lambda: address.exists() and address.read_text().endswith("}"))
        client = stack.enter_context(Client(json.loads(address.read_text())["address"], set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        with in_the_midst(tmp_path, lambda: os.kill(processes[1].pid, signal.SIGKILL)):
            assert_same(
                unbroken, brt.calibrate(model(), COUNT, executor=client, random_seed=7, checkpoint=tmp_path)
            )
