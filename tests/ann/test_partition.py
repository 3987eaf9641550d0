import numpy as np
import pytest

from cbir_faiss.ann.partition import Partition


@pytest.mark.parametrize("count", [0, 1, 32, 75])
def test_a_stored_list_gives_back_its_slots_and_codes(library, count):
    with library.snapshot() as snapshot:
        partition = Partition.train([snapshot.row_format.columns["kdeh-hue"]], snapshot.read, 200)
        codes = partition.encode(snapshot.read(np.arange(100)))[1][:count]
    slots = np.random.default_rng(0).integers(2**63, size=count)
    np.testing.assert_equal(partition.unpack(partition.pack(3, slots, codes)), (slots, codes))
