"""Images without labels, each as a short vector."""

import time
from typing import NamedTuple

from tellapart.core.arrays import Floats
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.data.conversion import Conversion
from tellapart.data.dataset import Dataset
from tellapart.evaluation.novelty import unit_rows
from tellapart.search.catalogue import mix_without_labels
from tellapart.search.ledger import Entry, Ledger
from tellapart.search.method import Method
from tellapart.search.mixes import Mixes
from tellapart.search.options import Options
from tellapart.search.workbench import Workbench

_WIDTH, _SAMPLE = 256, 1500


class Pool(NamedTuple):
    """The readable images in their order, with a unit vector each: principal components first."""

    entries: list[Entry]
    vectors: Floats
    conversion: Conversion


def read_pool(dataset: Dataset, options: Options, ledger: Ledger) -> Pool:
    """Read the default classifier's views, which a later `train` so finds in the cache."""
    bench = Workbench(options, [Method.of("default")], ledger, time.perf_counter())
    with FeatureCache(ledger.progress) as cache:
        entries = ledger.admit(dataset, bench.bands, cache)
        if len({entry.fingerprint for entry in entries}) < 2:
            raise TellapartError(f"There are not two different readable images.{ledger.first_skip}")
        bench.prepare(entries)
        reader = bench.reader(entries, cache)
        sample, views = reader.sample(entries, _SAMPLE), reader.extractor.views
        projection = Mixes(sample.features, views).projection(_WIDTH, mix_without_labels(views))
        kept, reduced = reader.reduced(sample, projection)
    order = sorted(range(len(kept)), key=lambda row: kept[row].position)
    vectors = unit_rows(reduced[:][order, ::-1])
    return Pool([kept[row] for row in order], vectors, reader.extractor.conversion)
