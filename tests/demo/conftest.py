import pytest

from prep import registry
from prep.recipe import Files, Item, Note
from prep.source import Source
from prep.source.scratch import Scratch


@pytest.fixture(scope="session")
def raw(demo_raw):
    return demo_raw


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """`read(name, folder, **options)` gives what the recipe makes of a folder, in order of id, without a cluster."""

    def converted(name, folder, **options):
        recipe = registry.configured(registry.find(name), options)
        source = Source([folder], Scratch(tmp_path_factory.mktemp("scratch")))
        items = [entry for entry in recipe.scan(source) if not isinstance(entry, Note)]
        assert all(isinstance(item, Item) for item in items)
        samples = []
        for item in sorted(items, key=lambda item: item.id):
            sample = recipe.convert(Files(item)) | {"id": item.id, "split": item.split, "scene": item.scene}
            if "depth" in sample:
                sample["metres"] = recipe.scale.decode(sample["depth"])
            samples.append(sample)
        return samples

    return converted
