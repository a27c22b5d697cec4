"""What the fork server imports, so that no worker has to."""

import gc
from importlib import import_module

import pyarrow as pa

gc.set_threshold(20_000)  # as in the command, since imports make many objects that stay
for _name in ("distributed.http.worker.prometheus", "prep.passes.convert.task", "prep.cluster.worker"):
    import_module(_name)
pa.array([])  # which imports pandas, where that is installed
gc.freeze()
