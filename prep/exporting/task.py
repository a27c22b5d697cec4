"""The unit of work of an export: some samples, as loose files or as one tar, and a receipt that lists those."""

import io
import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

from prep.cluster.progress import Report
from prep.exporting.encoding import RECORD, Encoder, file_name
from prep.store.fence import Attempt, Fenced
from prep.store.metadata import RECORDS

CAMERAS = "camera"


class ExportJob(NamedTuple):
    """The samples at some `positions`, which make the part `number` of their `split`."""

    shard: int
    split: str
    number: int
    positions: list[int]

    @property
    def receipt(self) -> str:
        return f"{RECORDS}/export-{self.shard}.json"


@dataclass(frozen=True)
class ExportShard:
    encode: Encoder
    folder: Fenced
    as_tar: bool

    def __call__(self, job: ExportJob, report: Report) -> None:
        if folder := self.folder.attempt(job.shard, job.receipt):
            write = self._tar if self.as_tar else self._loose
            sizes = write(job, folder, self._samples(job, folder, report))
            folder.write(job.receipt, json.dumps(sizes).encode())

    def _samples(self, job: ExportJob, folder: Attempt, report: Report) -> Iterator[tuple[str, Any]]:
        for done, position in enumerate(job.positions):
            files = self.encode(position)
            folder.check()
            yield self.encode.extract.store.labels(position)["id"], files
            report(done + 1)

    def _tar(self, job: ExportJob, folder: Attempt, samples: Iterator[tuple[str, Any]]) -> dict[str, int]:
        with folder.create(name := f"{job.split}-{job.number:06}.tar") as append:
            stream: Any = SimpleNamespace(write=append)
            with tarfile.open(fileobj=stream, mode="w|", bufsize=1 << 20, copybufsize=1 << 20) as archive:  # type: ignore[call-overload]
                for id, files in samples:
                    for field, (suffix, data) in files.items():
                        # To WebDataset, a sample's key ends at the first dot.
                        member = tarfile.TarInfo(
                            f"{file_name(id, dots=False)}.{f'{field}.' * (field != RECORD)}{suffix}"
                        )
                        member.size = len(data)
                        archive.addfile(member, io.BytesIO(data))
        return {name: folder.size(name)}

    def _loose(self, job: ExportJob, folder: Attempt, samples: Iterator[tuple[str, Any]]) -> dict[str, int]:
        named = (
            (f"{job.split}/{CAMERAS if field == RECORD else field}/{file_name(id, dots=True)}.{suffix}", data)
            for id, files in samples
            for field, (suffix, data) in files.items()
        )
        return folder.write_many(named)
