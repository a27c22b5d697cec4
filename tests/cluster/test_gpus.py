"""Giving each GPU to one worker, with stand-ins for the cards."""

import os
from collections import Counter
from types import SimpleNamespace

import pytest

import prep
from prep.cluster import gpus, tasks
from prep.cluster.pool import Crew
from tests.support import cluster, pooled


@pytest.fixture
def cards(monkeypatch):
    """`choose(seen)` gives the chosen workers, from the cards that each sees. Those in `broken` refuse a claim."""
    monkeypatch.setattr(gpus, "_RETRY_SECONDS", -1)
    state = SimpleNamespace(seen={}, broken=set(), claims={}, tries=Counter(), said=[])

    def ask(function, *arguments, workers):
        if not arguments:
            return {worker: (state.seen[worker], None if state.seen[worker] else "no card") for worker in workers}
        [worker] = workers
        state.claims[worker] = arguments[0]
        state.tries[card := state.seen[worker][arguments[0]]] += 1
        return {worker: "it is broken" if card in state.broken else None}

    def choose(seen, more_to_come=False, chooser=gpus.OnePerGpu(SimpleNamespace(ask=ask), state.said.append)):  # noqa: B008
        state.seen = seen
        return sorted(chooser(list(seen), more_to_come))

    state.choose = choose
    return state


def test_each_gpu_gets_one_worker(cards):
    seen = {"a1": ["A0", "A1"], "a2": ["A0", "A1"], "a3": ["A0", "A1"], "b1": ["B0", "B1"], "c1": []}
    cards.broken = {"B0"}
    assert cards.choose(seen) == ["a1", "a2", "b1"] and cards.claims == {"a1": 0, "a2": 1, "b1": 1}
    del seen["a1"]
    assert cards.choose(seen) == ["a2", "a3", "b1"] and (cards.claims["a2"], cards.claims["a3"]) == (1, 0)
    assert cards.choose({"c1": []}) == []


def test_a_failed_claim_is_tried_again(cards):
    cards.broken = {"A0"}
    assert cards.choose({"a": ["A0"]}) == []
    cards.broken = set()
    assert cards.choose({"a": ["A0"]}) == ["a"] and not cards.said


def test_a_claim_that_keeps_failing_is_reported_and_ends_a_run_that_has_no_other_card(cards, monkeypatch):
    cards.broken = {"B0"}
    for _ in range(5):
        assert cards.choose({"a": ["A0"], "b": ["B0"]}) == ["a"]
    assert cards.tries == {"A0": 1, "B0": 3} and cards.said == ["GPU 0 could not be claimed in 3 tries: it is broken."]
    assert cards.choose({"b": ["B0"]}) == []  # for a while, as the other may be restarting
    monkeypatch.setattr(tasks, "SILENT_SECONDS", 0)
    assert cards.choose({"b": ["B0"]}, more_to_come=True) == []
    with pytest.raises(prep.PrepError, match="no worker has a GPU: it is broken"):
        cards.choose({"b": ["B0"]})


def test_tasks_keep_to_the_chosen_workers(scheduler):
    from distributed import get_worker

    def first(roster):
        return Crew([min(roster.look())], chosen=True)

    ran, roster = pooled(scheduler, lambda *_: get_worker().address, range(6), first)
    assert ran == [min(roster.present)] * 6 and len(roster.present) == 2


def test_a_task_that_kills_each_chosen_worker_ends_the_run():
    with cluster(workers=1) as address, pytest.raises(prep.PrepError, match="keep dying"):
        pooled(address, lambda *_: os._exit(1), [0], lambda roster: Crew(list(roster.look()), chosen=True))
