"""The fuzzer's targets, on a short seeded walk from each of their seeds."""

import random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_and_their_neighbours(name):
    target, chance = TARGETS[name], random.Random(name)
    for data in target.seeds():
        for _ in range(15 if target.mutate else 1):
            target.run(data)
            data = (target.mutate and target.mutate(data, chance.getrandbits(32))) or data
