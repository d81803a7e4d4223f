"""Orders the indices of some factors by how they are used, so that the names that they came with do not matter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from tensorlang.transforms.algebra.terms import UNIT, Factor


def ordered_indices(factors: Sequence[Factor], summed: Collection[int] = (), salts: Sequence[int] = ()) -> list[int]:
    """The indices in use: the free ones, then those that are `summed`. `salts` tell factors apart further.

    This is colour refinement. Indices that it cannot tell apart are nearly always interchangeable, so one of them
    is singled out and it goes on. Any order is correct: a poor one only hides an equality.
    """
    uses: dict[int, list[tuple[int, int]]] = {}
    for number, (_, indices, _) in enumerate(factors):
        for axis, index in enumerate(indices):
            if index != UNIT:
                uses.setdefault(index, []).append((number, axis - len(indices)))
    # Free indices keep to the places that they have in the factors, which spares transposes.
    places = {
        index: (index in summed, sum([place for _, place in found]) / len(found)) for index, found in uses.items()
    }
    if len(set(places.values())) == len(places):
        return sorted(uses, key=places.__getitem__)
    seeds = [
        hash((base.order, 2 * power.numerator, power.denominator, salt))
        for (base, _, power), salt in zip(factors, salts or [0] * len(factors))
    ]
    colours, distinct = {index: int(index in summed) for index in sorted(uses)}, 0
    while True:
        shades = [hash((seed, *[colours.get(i, 2) for i in factor[1]])) for seed, factor in zip(seeds, factors)]
        colours = {
            index: hash((colour, *sorted([(shades[number], 2 * place) for number, place in uses[index]])))
            for index, colour in colours.items()
        }
        counts = Counter(colours.values())
        if len(counts) == len(colours):
            return sorted(uses, key=lambda index: (places[index], colours[index]))
        if len(counts) == distinct:
            tied = min((index for index in colours if counts[colours[index]] > 1), key=colours.__getitem__)
            colours[tied] += 1
        distinct = len(counts)
