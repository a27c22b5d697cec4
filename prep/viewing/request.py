"""The parameters of one request, and the URLs that lead on from it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from urllib.parse import urlencode

import xxhash

from prep.errors import PrepError
from prep.viewing.samples import Query, SampleTable
from prep.viewing.state import Served, Stores

THUMBNAIL, PREVIEW, TILE = 320, 1600, 512
"""The longer side of a picture in the grid and of a whole sample. A larger sample also comes in tiles of its pixels."""
_CARRIED = ("store", "before", "search", "split", "scene", "only", "sort", "order", "show", "id", "layer", "cloud")


@dataclass(frozen=True)
class Request:
    stores: Stores
    parameters: Mapping[str, str]

    def get(self, name: str) -> str:
        return self.parameters.get(name, "")

    def number(self, name: str, default: int = 0) -> int:
        try:
            return int(self.get(name) or default)
        except ValueError:
            raise PrepError(f"The URL's `{name}` is {self.get(name)!r}, and not a whole number.") from None

    def layer(self, offered: Collection[str], default: str) -> str:
        """The picture that is asked for, if it is among those offered."""
        return self.get("layer") if self.get("layer") in offered else default

    @property
    def served(self) -> Served:
        return self.stores[self.get("store") or next(iter(self.stores.by_name))]

    def table(self, fresh: bool = False) -> SampleTable:
        return self.served.table(fresh)

    def other(self, fresh: bool = False) -> SampleTable | None:
        """The store that this one is compared with, if any."""
        return self.stores[self.get("before")].table(fresh) if self.get("before") else None

    @property
    def query(self) -> Query:
        return Query(**{field.name: self.get(field.name) for field in fields(Query)})

    def url(self, path: str, **parameters: object) -> str:
        return f"{path}?{urlencode({name: value for name, value in parameters.items() if value != ''})}"

    def carried(self, *without: str) -> dict[str, str]:
        """The parameters that say what is being looked at."""
        found = {name: self.get(name) for name in _CARRIED} | {"store": self.served.name}
        return {name: value for name, value in found.items() if value and name not in without}

    def link(self, path: str, **changes: object) -> str:
        """The URL of a page with this request's filters and choices, but for these changes."""
        return self.url(path, **{**self.carried(), **changes})

    def _version(self, *names: str) -> str:
        checksums = [self.stores[name].table().store.attributes.checksum for name in names if name]
        return xxhash.xxh3_64_hexdigest(f"{self.stores.started} {checksums}".encode())

    def data(self, path: str, store: str, before: str = "", **parameters: object) -> str:
        """The URL of a picture, a pixel or a cloud. It names the stores' versions, so a browser may keep it."""
        return self.url(path, store=store, before=before, **parameters, version=self._version(store, before))

    def check_version(self) -> None:
        """Keep an open page from mixing its pictures with the pixels of a store that has replaced theirs."""
        if self.get("version") not in ("", self._version(self.served.name, self.get("before"))):
            raise PrepError("The store has changed, or the viewer was started again. Reload this page.")
