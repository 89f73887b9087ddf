"""Builds alias tables from weights. `docs/pages/streams.md` specifies them, under `categorical`.

A table has 2**bits columns. Each weight becomes an integer *mass*, and the masses sum to 2**62. A
column is *light* if its mass is at most the mean, and *heavy* if it is more.
"""

from ..structs import Pointer, Reals, UInt32, Words
from .compiler import subroutine
from .pointers import as_reals, as_words
from .sums import fsum, real_of

_MASS_BITS = 62

Columns = Pointer[UInt32]


@subroutine
def write_masses(weights: Reals, count: int, bits: int, masses: Words) -> float:
    """Write each column's mass, and return the weights' sum. Only a weight of 0 gets no mass."""
    weight_bits, scaled = as_words(weights), as_reals(masses)
    greatest_bits = 0
    for k in range(count):  # floats from 0 up are in the order of their bits
        greatest_bits = max(greatest_bits, weight_bits[k])
    greatest = real_of(greatest_bits)
    for k in range(count):
        scaled[k] = weights[k] / greatest
    total = fsum(scaled, count)

    total_mass, heaviest = 0, 0
    for k in range(count):
        mass = max(int(scaled[k] / total * 2.0**_MASS_BITS), int(weight_bits[k] > 0))
        masses[k] = mass
        total_mass += mass
        heaviest = max(heaviest, mass)
    for k in range(count, 1 << bits):
        masses[k] = 0
    for k in range(count):
        if masses[k] == heaviest:  # the first such takes up the error of rounding
            masses[k] += 2**_MASS_BITS - total_mass
            break
    return total * greatest


@subroutine
def write_aliases(masses: Words, bits: int, columns: Columns) -> None:
    """Turn each mass into its column's entry: a threshold, above `bits` bits of alias.

    Lay the light columns' gaps end to end, and beside them the heavy ones' surpluses. Each gap is
    filled by the surplus in which it starts. A heavy column that so gives too much is made up by
    the next. `columns` is scratch space, with an item for each column.
    """
    size, full = 1 << bits, 1 << (_MASS_BITS - bits)
    # Light columns are listed from the front, and heavy ones from the back. Writing each to both
    # places saves a branch that could not be predicted.
    light_count, back = 0, size - 1
    for column in range(size):
        columns[light_count] = column
        columns[back] = column
        is_heavy = masses[column] > full
        light_count += 1 - is_heavy
        back -= is_heavy

    filled, surplus = 0, 0
    for place in range(size - 1, back, -1):
        heavy = columns[place]
        surplus += masses[heavy] - full
        while surplus > 0 and filled < light_count:
            light = columns[filled]
            filled += 1
            surplus -= full - masses[light]
            masses[light] = (masses[light] << bits) | heavy
        next_heavy = columns[max(place - 1, back + 1)]
        masses[heavy] = ((full + surplus) << bits) | next_heavy
    for place in range(filled, light_count):
        masses[columns[place]] = full << bits


@subroutine
def category_of(draw: int, masses: Words, bits: int) -> int:
    """Return what the alias table would give for one draw, in a tenth of the time to build it."""
    size, full = 1 << bits, 1 << (_MASS_BITS - bits)
    column = draw & (size - 1)
    height = (draw >> (bits + 2)) & (full - 1)

    if masses[column] <= full:
        if height < masses[column]:
            return column
        # The alias is the heavy column in whose surplus this one's gap starts.
        gaps_before = 0
        for k in range(column):
            gaps_before += max(full - masses[k], 0)
        alias = 0
        while gaps_before >= 0 and alias < size:
            gaps_before -= max(masses[alias] - full, 0)
            alias += 1
        return alias - 1

    # This heavy column and those before it fill gaps until their surplus is spent, or overspent.
    surplus = 0
    for k in range(column + 1):
        surplus += max(masses[k] - full, 0)
    light = 0
    while surplus > 0 and light < size:
        surplus -= max(full - masses[light], 0)
        light += 1
    if height < full + surplus:
        return column
    for k in range(column + 1, size):
        if masses[k] > full:
            return k
    return column


def build_alias_table(weights: Reals, count: int, bits: int, table: Words, room: Columns) -> None:
    write_masses(weights, count, bits, table)
    write_aliases(table, bits, room)
