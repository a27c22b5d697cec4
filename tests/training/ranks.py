"""Run by torchrun: reads five batches, resumes in a new curriculum, and gathers the ranks' parts."""

import json
import sys
from itertools import islice
from pathlib import Path

from torch import distributed

from prep.training import Curriculum

if __name__ == "__main__":
    file, stores, out = sys.argv[1:]
    first, second = Curriculum(file, stores=stores), Curriculum(file, stores=stores)
    distributed.init_process_group("gloo")
    batches = list(islice(first, 5))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    batches += second
    mine = [[[*sample] for sample in zip(b["id"], b["input"].tolist(), strict=True)] for b in batches]
    ranks = [None] * distributed.get_world_size()
    distributed.all_gather_object(ranks, mine)
    if not distributed.get_rank():
        Path(out).write_text(json.dumps(ranks))
    distributed.destroy_process_group()
