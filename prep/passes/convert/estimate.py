"""`--dry-run`: what a build would hold and cost, from a few trial conversions."""

import time
from collections import Counter

from prep.cluster import clients, local
from prep.manifest.record import by_reason
from prep.passes.convert.plan import Plan
from prep.passes.results import Estimate
from prep.store.shards import ShardWriter, digest

_TRIALS, _TRIAL_SECONDS = 12, 3.0
START_SECONDS = 2.0


def estimate(plan: Plan, options: clients.ClusterOptions) -> Estimate:
    layout, count = plan.layout, len(plan.items)
    convert = plan.converter(layout)
    # By the golden ratio, so that the trials are spread over the dataset however early they stop.
    chosen = dict.fromkeys(int((0.5 + trial * 0.618034) % 1 * count) for trial in range(_TRIALS))
    written, seconds, failed, held = list[int](), list[float](), list[str](), set[str]()
    for item in (plan.items[position] for position in chosen):
        if sum(seconds) > _TRIAL_SECONDS and len(seconds) > 1:
            break
        start = time.perf_counter()
        outcome = convert(item)
        for name, array in (outcome.sample or {}).items():
            ShardWriter(layout.grids[name], lambda data: written.append(len(data))).add(0, array)
            digest(array)
            held.add(name)
        if outcome.sample is None:
            failed.append("{id}: {status}, {reason}, in {file}".format(id=item.id, **outcome.columns))
        seconds.append(time.perf_counter() - start)
    shards = -(-count // layout.rows)
    indexes = sum(16 * layout.grids[name].per_row * layout.rows * shards for name in held)
    workers = local.worker_count(plan.recipe.memory, shards) if options.workers is None else max(options.workers, 1)
    warm = seconds[1:] or seconds  # the first pays for imports
    roles = Counter(role for item in plan.items for role, file in item.files.items() if not file)
    return Estimate(
        recipe=plan.recipe.name,
        splits=dict(sorted(Counter(str(item.split) for item in plan.items).items())),
        skipped=by_reason(plan.skipped()),
        lacking=dict(sorted(roles.items())),
        notes=plan.notes,
        trials=len(seconds),
        failed_trials=failed,
        bytes=round(sum(written) / len(seconds) * count) + indexes,
        # A shard of each field and a receipt; each field's metadata and shapes; the lists, and the store's records.
        files=shards * (len(held) + 1) + 3 * len(held) + 14 + 2 * any(item.time is not None for item in plan.items),
        seconds=START_SECONDS + sum(warm) / len(warm) * count / min(workers, shards),
        workers=workers,
        unread=plan.unread,
    )
