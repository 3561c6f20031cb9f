import subprocess
from contextlib import ExitStack

import numpy as np
import pytest
from distributed import Client

from cellpulse_host.tuning.search import Range, search
from cellpulse_host.tuning.swarm import swarm
from tests.helpers import BIN
from tests.host.tables.cells import cells, predict, train

SPACE = {"rate": Range(1e-4, 1e-3, 1.0), "depth": Range(1, 3, 30)}


def bowl(settings):
    return np.log(settings["rate"] / 0.05) ** 2 + np.log(settings["depth"] / 12) ** 2


def test_the_swarm_finds_the_least_of_rosenbrocks_valley():
    def losses(places):
        x, y = (4 * places - 2).T
        return (1 - x) ** 2 + 100 * (y - x**2) ** 2

    assert 4 * swarm(losses, np.zeros(2), 150, 0) - 2 == pytest.approx([1, 1], abs=0.01)


@pytest.mark.parametrize("method", ["pso", "optuna"])
def test_an_interrupted_search_resumes_to_the_same_result(method, tmp_path):
    tried = []

    def losses(batch):
        for settings in batch:
            if len(tried) == stop_at:
                raise KeyboardInterrupt
            tried.append(settings)
            yield bowl(settings)

    stop_at = None
    best = search(SPACE, losses, method, 90, 0, tmp_path / "whole")
    whole, tried[:], stop_at = tried[:], [], 37
    assert whole[0] == {"rate": 1e-3, "depth": 3} and bowl(best) < 0.1
    with pytest.raises(KeyboardInterrupt):
        search(SPACE, losses, method, 90, 0, tmp_path / "cut")
    with (tmp_path / "cut").open("a") as journal:
        journal.write('\n["{\\"ra')
    stop_at = None
    assert search(SPACE, losses, method, 90, 0, tmp_path / "cut") == best and tried == whole


def test_tuning_on_a_dask_cluster_gives_the_local_result(tmp_path):
    local, remote, file = tmp_path / "local", tmp_path / "remote", tmp_path / "scheduler.json"
    options = ["--model", "elastic-net", "--tune", "pso", "--trials", "30", "--folds", "3"]
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    loopback += ["--scheduler-file", file]
    local.mkdir()
    remote.mkdir()
    with ExitStack() as stack:
        for words in (
            ["scheduler", "--port", "0"],
            *[["worker", "--nthreads", "1", "--no-nanny"]] * 2,
        ):
            process = subprocess.Popen(
                [BIN / "dask", *words, *loopback], cwd=tmp_path, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        assert train(local, cells(6, 12), *options) == 0
        client = stack.enter_context(Client(scheduler_file=file, timeout=120))
        client.wait_for_workers(2, 120)
        assert train(remote, cells(6, 12), *options, "--scheduler", client.scheduler.address) == 0
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2 and min(done.values()) > 10
    journals = [[each.read_text() for each in f.glob("bundle/*.jsonl")] for f in (local, remote)]
    assert journals[0] == journals[1] and journals[0][0].count("\n") == 30
    assert predict(local, cells(2, 12, 1)).equals(predict(remote, cells(2, 12, 1)))
    assert "elastic-net, not tuned" in (remote / "bundle/report.html").read_text()


def test_all_cores_give_the_result_of_one(tmp_path):
    found = []
    for jobs in ("1", "2"):
        options = ["--model", "svr", "--tune", "optuna", "--trials", "8", "--jobs", jobs]
        (folder := tmp_path / jobs).mkdir()
        assert train(folder, cells(6, 12), *options) == 0
        found.append(predict(folder, cells(2, 12, 1)))
    assert found[0].equals(found[1])
