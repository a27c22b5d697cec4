"""Giving each GPU to one worker, with stand-ins for the cards."""

import os

import pytest

import prep
from prep.cluster import gpus, pool
from tests.support import cluster


def test_each_gpu_gets_one_worker(monkeypatch):
    seen = {"a1": ["A0", "A1"], "a2": ["A0", "A1"], "a3": ["A0", "A1"], "b1": ["broken", "B1"], "c1": []}
    claims = {}

    def ask(client, function, *arguments, workers=()):
        for worker in workers:
            claims[worker] = arguments[0]
            return {worker: "it is broken" if seen[worker][arguments[0]] == "broken" else None}
        return {worker: (cards, None) for worker, cards in seen.items()}

    monkeypatch.setattr(pool, "ask", ask)
    choose = gpus.OnePerGpu(None)
    assert choose() == ["a1", "a2", "b1"] and claims == {"a1": 0, "a2": 1, "b1": 1}
    del seen["a1"]
    assert sorted(choose()) == ["a2", "a3", "b1"] and (claims["a2"], claims["a3"]) == (1, 0)
    seen = {"c1": []}
    assert choose() == []


def test_tasks_keep_to_the_chosen_workers(scheduler):
    from distributed import Client, get_worker

    from prep.cluster.progress import Progress

    with Client(scheduler, set_as_default=False) as client:
        chosen, bar = min(client.nthreads()), Progress(quiet=True).bar("", 6)
        ran = pool.run_all(client, "where", lambda *_: get_worker().address, range(6), [1] * 6, bar, lambda: [chosen])
    assert ran == [chosen] * 6


def test_a_task_that_kills_each_chosen_worker_ends_the_run():
    from distributed import Client

    from prep.cluster.progress import Progress

    with cluster(workers=1) as address, Client(address, set_as_default=False) as client:
        bar = Progress(quiet=True).bar("", 1)
        with pytest.raises(prep.PrepError, match="keep dying"):
            pool.run_all(client, "fatal", lambda *_: os._exit(1), [0], [1], bar, lambda: list(client.nthreads()))
