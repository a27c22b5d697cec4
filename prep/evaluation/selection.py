"""Which samples are scored: a split, or a list of ids."""

import os
from collections.abc import Sequence

from prep.errors import Damaged, PrepError
from prep.evaluation.protocol import benchmarks
from prep.formats import text
from prep.locations import Location
from prep.recipe import PublishedProtocol
from prep.store.reader import Store


def _read(file: Location, truth: str | None) -> list[str]:
    """The ids that a file's lines name, as they stand or in the syntax of a built-in dataset's test lists.

    That syntax is read for any store, since a user's recipe for the same dataset may have the same ids.
    """
    try:
        lines = text.names(file)
    except OSError as error:
        raise PrepError(f"Cannot read --ids {file}: {error.strerror or error}.") from None
    except Damaged as error:
        raise PrepError(f"Cannot use --ids {file}: {error}.") from None
    for benchmark in benchmarks().values():
        if benchmark.id_of_line:
            lines = [id for line in lines if (id := benchmark.id_of_line(line, truth))]
    return lines


def listed_ids(
    store: Store, ids: Location | Sequence[str], published: PublishedProtocol | None, truth: str | None = None
) -> list[str]:
    """The ids of a file or a list, each once. `truth` is the kind of depth in the store, where there are several."""
    name = f"--ids {ids}" if isinstance(ids, str | os.PathLike) else "`ids`"
    wanted = sorted(set(_read(ids, truth) if isinstance(ids, str | os.PathLike) else ids))
    if not wanted:
        raise PrepError(f"{name} names no sample. Write one id on each line.")
    found = [id for id in wanted if id in store]
    # Some copies of a published list do not mark the samples that have no depth.
    unmarked = published and (len(wanted), len(found)) == (published.listed, published.scored)
    if len(found) < len(wanted) and not unmarked:
        raise PrepError(
            f"{name} names {len(wanted) - len(found):,} sample(s) that {store.location} lacks, such as "
            f"{min({*wanted} - {*found})!r}. Add them to the store, or correct the list. Ids look like {store.ids[0]}."
        )
    return found
