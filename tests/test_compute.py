import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from fl_al.compute import by_record

DIGESTS = st.lists(st.integers(0, 9) | st.integers(0, 2**64 - 1), min_size=1, max_size=40)


@given(st.integers(1, 40), st.integers(1, 9))
def test_every_row_is_computed_in_a_batch_of_one_size(count, size):
    found = by_record(lambda rows: rows + 100 * len(rows), count, size)
    assert torch.equal(found, torch.arange(count) + 100 * size)


@given(DIGESTS, st.integers(1, 9))
def test_a_records_place_in_its_batch_follows_its_content_alone(digests, size):
    contents = torch.tensor([digest % 1009 for digest in digests])

    def content_and_place(rows):
        assert len(rows) == size
        return torch.stack([contents[rows], torch.arange(size)], dim=1)

    found = by_record(content_and_place, len(digests), size, np.array(digests, np.uint64))
    assert found.tolist() == [[digest % 1009, digest % size] for digest in digests]
