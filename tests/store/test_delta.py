from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from toolbridge.store.delta import pack, shared_ends, unpack

edits = st.lists(st.tuples(st.integers(0, 900), st.integers(0, 300), st.binary(max_size=40), st.integers(1, 9)))


@settings(derandomize=True, database=None, max_examples=200, deadline=None)
@given(edits)
def test_any_run_of_edits_is_rebuilt_from_any_point(edits):
    versions = [[bytes(range(256)) * 3, b""]]
    for at, removed, added, times in edits:
        versions.append([old[:at] + added * times + old[at + removed :] for old in versions[-1]])
    chain = [pack(versions[0])]
    for old, new in pairwise(versions):
        chain.append(pack(new, old, list(map(shared_ends, new, old))))
    middle = len(chain) // 2
    assert unpack(chain) == unpack(chain[middle + 1 :], versions[middle]) == versions[-1]
