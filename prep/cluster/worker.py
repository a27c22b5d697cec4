"""The way into prep on a worker."""

import os
import pickle
import socket
import time
from collections.abc import Sequence
from typing import Any

import cv2
from distributed import get_worker, secede
from distributed.metrics import context_meter

from prep.cluster.progress import Timings
from prep.cluster.tasks import Behind
from prep.cluster.tls import isolate_connections
from prep.errors import PrepError
from prep.locations import is_url, remote


def check_visible(places: Sequence[str]) -> None:
    for place in places:
        if is_url(place):
            with remote(place) as (filesystem, path):
                visible = filesystem.exists(path)
        else:
            visible = os.access(place, os.R_OK)
        if not visible:
            raise PrepError(
                f"The worker on {socket.gethostname()} cannot see {place}. Every worker needs --raw, --out and "
                "--scratch under the same paths as here."
            )


def perform(topic: str, label: tuple[Any, ...], task: bytes, job: bytes) -> Any:
    """Run a task, and report on the `topic` at its start and as it goes."""
    cv2.setNumThreads(1)
    isolate_connections()
    worker, reported = get_worker(), time.monotonic()

    def tell(done: int | None) -> None:
        worker.log_event(topic, (*label, done, worker.address, str(worker.name)))

    def report(done: int) -> None:
        nonlocal reported
        if time.monotonic() - reported > 0.4:
            tell(done)
            reported = time.monotonic()

    tell(None)
    result = pickle.loads(task)(pickle.loads(job), report)
    if isinstance(result, Behind):
        secede()  # which gives this task's place to the next
        result = result.finish()
    if not isinstance(result, Timings):
        return result
    for part, seconds in result._asdict().items():
        context_meter.digest_metric(part, seconds, "seconds")
