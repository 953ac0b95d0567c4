"""Where cells run, and whether they were run before, does not change the results."""

import contextlib
import json
import subprocess
import sys
import time

import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from rfprint.evaluation import evaluate, running, store
from rfprint.support.errors import RfprintError
from rfprint.support.progress import reporting


def after_cells(count, action):
    """A progress reporter that calls ``action`` once that many cells have ended."""

    @contextlib.contextmanager
    def reporter(description, total):
        ended = []

        def advance(steps=1, note=""):
            ended.append(steps)
            if description == "Evaluating" and len(ended) == count:
                assert count < total
                action()

        yield advance

    return reporting(reporter)


def interrupt():
    raise KeyboardInterrupt


def test_local_processes_give_the_same_results(fleet, settings, evaluated, figures):
    assert figures(evaluate(fleet, workers=2, **settings)) == figures(evaluated)


def test_a_stopped_run_resumes_past_a_damaged_cell(fleet, settings, evaluated, figures, tmp_path):
    with after_cells(5, interrupt), pytest.raises(KeyboardInterrupt):
        evaluate(fleet, workers=1, cache=tmp_path, **settings)
    damaged = min(tmp_path.iterdir())
    damaged.write_bytes(damaged.read_bytes()[:200])
    resumed = evaluate(fleet, workers=1, cache=tmp_path, **settings)
    assert resumed.cells_reused == 4
    assert figures(resumed) == figures(evaluated)


def test_a_changed_run_is_not_served_stale_cells(fleet, tmp_path, monkeypatch):
    def reused(bursts=fleet, **changes):
        settings = {"splits": "time", "snr_db": 20, "strangers": False} | changes
        return evaluate(bursts, workers=1, cache=tmp_path, **settings).cells_reused

    assert (reused(), reused(title="Another")) == (0, 2)
    samples = fleet.compact().samples.copy()
    samples[-1] += 1e-3
    assert reused(fleet.with_samples(samples)) == 0
    assert reused(fleet.replace(device=fleet.device[::-1])) == 0
    assert reused(seed=1) == reused(snr_db=19) == reused(train_snr=25) == 0
    assert reused(parameters={"seed": 7}) == 1  # the controls, which have not changed
    monkeypatch.setattr(store, "code_digest", lambda: "edited")
    assert reused() == 0


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """A scheduler and two workers on loopback: the address, and the workers' processes."""
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")  # the usual cache, so that no worker compiles
    file = tmp_path / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as started:

        def dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *shared]
            process = started.enter_context(subprocess.Popen(command, cwd=tmp_path))
            started.callback(process.kill)
            return process

        scheduler = dask("scheduler", "--port", "0", "--scheduler-file", file)
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
        workers = [dask("worker", "--scheduler-file", file, *options) for _ in range(2)]
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        client = started.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=300)
        yield address, client, workers


def test_a_cluster_that_loses_a_worker_gives_the_same_results(
    cluster, fleet, settings, evaluated, figures, monkeypatch
):
    address, client, workers = cluster
    monkeypatch.setattr("rfprint.evaluation.cluster._PIECE_SAMPLES", len(fleet.samples) // 3)
    with after_cells(1, workers[0].kill):
        found = evaluate(fleet, scheduler=address, **settings)
    assert figures(found) == figures(evaluated)
    assert len(client.nthreads()) == 1
    deliveries = [message for _, message in client.get_events("rfprint")]
    assert len(deliveries) == len(set(deliveries)) == 2

    def squared(rows):  # which no worker can import
        return rows**2

    own = make_pipeline(FunctionTransformer(squared), KNeighborsClassifier(1))
    assert evaluate(fleet, scheduler=address, methods=own, splits="time").results[0].accuracy > 0.9
    held = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "rfprint" not in str(held)


def test_a_worker_gets_its_own_numba_cache_before_numba_is_loaded(tmp_path):
    pytest.importorskip("distributed")
    script = (
        "import os, sys, unittest.mock as mock; os.environ.pop('NUMBA_CACHE_DIR', None);"
        "from rfprint.evaluation.cluster import Bursts, _Data;"
        "_Data(Bursts.from_rows([]), []).setup(mock.Mock(local_directory=sys.argv[1]));"
        "import numba; print(numba.config.CACHE_DIR)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed.strip() == str(tmp_path / "numba")


def test_a_gpu_gets_one_process(fleet, monkeypatch):
    monkeypatch.setattr("rfprint.methods.physical.Physical.uses_gpu", True)
    monkeypatch.setattr(running, "thread_count", lambda: 8)
    real, counts = running._on_processes, []
    monkeypatch.setattr(
        running, "_on_processes", lambda *given: counts.append(given[-1]) or real(*given)
    )
    evaluate(fleet, splits="time", strangers=False)
    assert counts == [1]


def test_a_malformed_scheduler_address_is_refused(fleet):
    pytest.importorskip("distributed")
    with pytest.raises(RfprintError, match="scheduler="):
        evaluate(fleet, scheduler="nonsense://127.0.0.1")
