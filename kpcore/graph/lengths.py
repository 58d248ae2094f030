"""Free lengths: an axis whose length is known only when the graph runs.

A `Length` stands in a shape where an int would. Arithmetic on it gives a polynomial, such as
`past + new`. It never turns into a number silently: code that needs one raises `Constrained`.
A comparison that could go either way is settled by assumption, and noted as a condition.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias

from kpcore.errors import InputError

LONGEST = 1 << 29
"""No tensor has more elements."""
TYPICAL, LONG = 64, 1 << 14
"""What a length is taken to be, and how long it may well get, when no call says."""


class Free(NamedTuple):
    name: str
    least: int


class Floor(NamedTuple):
    """`numerator // divisor`, where that does not come out even."""

    numerator: Length
    divisor: int


Monomial: TypeAlias = tuple[Free | Floor, ...]

# To a type checker it is an int, so that a shape stays a tuple of them.
if TYPE_CHECKING:
    _Int = int
else:
    _Int = object


class Constrained(InputError):
    """The graph does not hold for every value of some free lengths."""

    def __init__(self, *lengths: int, solutions: Iterable[tuple[str, int]] = ()) -> None:
        self.names = names_in(*lengths)
        self.solutions = list(solutions)
        """Ways to make it hold: a length's name, and what it must then equal."""
        super().__init__(f"It does not take just any {' and '.join(map(repr, self.names))}.")


class Length(_Int):
    """`==` asks whether two lengths are the same polynomial, and so always equal."""

    __array_ufunc__ = None

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: _rank(term[0]), reverse=True))
        """The coefficient of each product, the highest power first."""
        self._hash = hash(tuple(self.terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Length) and self.terms == other.terms)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: int) -> int:
        terms = Counter(self.terms)
        terms.update(self._terms_of(other))
        return _polynomial(terms)

    def __mul__(self, other: int) -> int:
        terms = Counter[Monomial]()
        for theirs, second in self._terms_of(other).items():
            for own, first in self.terms.items():
                terms[tuple(sorted(own + theirs, key=_spelt))] += first * second
        return _polynomial(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> int:
        return self * -1

    def __sub__(self, other: int) -> int:
        return self + -other

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __floordiv__(self, other: int) -> int:
        if (quotient := divided(self, other)) is not None:
            return quotient
        if isinstance(other, Length) or other < 0:
            raise Constrained(self, other)
        whole = _polynomial({monomial: n // other for monomial, n in self.terms.items()})
        rest = self - whole * other
        return whole + Length({(Floor(rest, other),): 1}) if isinstance(rest, Length) else whole

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __ge__(self, other: int) -> bool:
        return _settled(self - other, is_expected=False)

    def __gt__(self, other: int) -> bool:
        return _settled(self - other - 1, is_expected=False)

    def __le__(self, other: int) -> bool:
        return not self > other

    def __lt__(self, other: int) -> bool:
        return not self >= other

    def _refuse(self, *_: object) -> NoReturn:
        raise Constrained(self)

    __index__ = __int__ = __float__ = __truediv__ = __rtruediv__ = __rfloordiv__ = _refuse
    __rmod__ = __divmod__ = __rdivmod__ = __pow__ = __rpow__ = __abs__ = _refuse

    def __format__(self, _: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        terms = (
            " * ".join([str(n)] * (abs(n) != 1 or not atoms) + [*map(_spelt, atoms)])
            if n != -1 or not atoms
            else "-" + " * ".join(map(_spelt, atoms))
            for atoms, n in self.terms.items()
        )
        return " + ".join(terms).replace("+ -", "- ")

    def _terms_of(self, other: int) -> Mapping[Monomial, int]:
        if isinstance(other, Length):
            return other.terms
        try:
            return {(): operator.index(other)}
        except TypeError:
            self._refuse()


class Lengths(dict[int, int]):
    """One call's lengths. Index it with any length, free or not, to get its number."""

    def __init__(self, by_name: Mapping[str, int]) -> None:
        self.by_name = by_name

    def __missing__(self, length: int) -> int:
        found = self[length] = substituted(length, self.by_name)
        return found

    def shape(self, shape: Iterable[int]) -> tuple[int, ...]:
        return tuple([self[n] if type(n) is Length else n for n in shape])

    def attributes(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        found = dict(attributes)
        for key, item in attributes.items():
            if isinstance(item, tuple | Length):
                found[key] = self.shape(item) if isinstance(item, tuple) else self[item]
        return found


def free(name: str, least: int = 1) -> int:
    return Length({(Free(name, least),): 1})


def has_free(*items: object) -> bool:
    """Of lengths, shapes, or an operator's attributes."""
    return any(
        has_free(*item) if isinstance(item, tuple) else isinstance(item, Length) for item in items
    )


def frees_in(*lengths: int) -> list[Free]:
    found: list[Free] = []
    for length in lengths:
        for atom in (atom for monomial in _terms(length) for atom in monomial):
            found += [atom] if isinstance(atom, Free) else frees_in(atom.numerator)
    return list(dict.fromkeys(found))


def names_in(*lengths: int) -> list[str]:
    return [atom.name for atom in frees_in(*lengths)]


def name_of(length: int) -> str:
    """Its name if it is one free length alone, or else nothing."""
    return next((atom.name for atom in frees_in(length) if length == free(*atom)), "")


def names_by_shape(shapes: Mapping[str, tuple[int, ...]]) -> dict[tuple[int, ...], list[str]]:
    """A language model has dozens of inputs of one shape, which a call need look at only once."""
    found: dict[tuple[int, ...], list[str]] = {}
    for name, shape in shapes.items():
        found.setdefault(shape, []).append(name)
    return found


def substituted(length: int, values: Mapping[str, int]) -> int:
    """With these free lengths replaced, by numbers or by other lengths."""
    if not isinstance(length, Length):
        return length
    total = 0
    for monomial, product in length.terms.items():
        for atom in monomial:
            if isinstance(atom, Floor):
                product *= substituted(atom.numerator, values) // atom.divisor
            else:
                product *= values[atom.name] if atom.name in values else free(*atom)
        total += product
    return total


def divided(length: int, divisor: int) -> int | None:
    """The quotient, if it comes out even whatever the free lengths are."""
    (leading, scale), *_ = _terms(divisor).items()
    quotient = 0
    while length != 0:
        (monomial, n), *_ = _terms(length).items()
        if not scale or n % scale or not Counter(leading) <= Counter(monomial):
            return None
        term = _polynomial({tuple((Counter(monomial) - Counter(leading)).elements()): n // scale})
        quotient, length = quotient + term, length - term * divisor
    return quotient


def common_factor(length: int) -> int:
    """The largest number that always divides it."""
    return math.gcd(*_terms(length).values())


def extremes(length: int, longest: Mapping[str, int]) -> tuple[int, int]:
    """Numbers that it stays between, while no free length is longer than given."""
    low = high = 0
    for monomial, n in _terms(length).items():
        ends = n, n
        for atom in monomial:
            if isinstance(atom, Free):
                own = [atom.least, longest.get(atom.name, LONGEST)]
            else:
                own = [end // atom.divisor for end in extremes(atom.numerator, longest)]
            ends = ends[0] * own[0], ends[1] * own[1]
        low, high = low + min(ends), high + max(ends)
    return low, high


def agree(a: int, b: int) -> bool:
    """Whether two lengths are equal. If that depends on free ones, it raises Constrained."""
    if a == b or not isinstance(difference := a - b, Length):
        return a == b
    shared = functools.reduce(operator.and_, map(Counter, difference.terms))
    rest = difference // _polynomial({tuple(shared.elements()): common_factor(difference)})
    solutions = []
    for atom in frees_in(rest):
        if (n := _terms(rest).get((atom,))) in (1, -1):
            solution = free(*atom) - rest * n
            if atom not in frees_in(solution) and extremes(solution, {})[1] >= atom.least:
                solutions.append((atom.name, solution))
    # `total = past + new` is better than `new = total - past`, which could be negative.
    solutions.sort(key=lambda solution: extremes(solution[1], {})[0] < 0)
    raise Constrained(difference, solutions=solutions)


def all_agree(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return a == b or (len(a) == len(b) and all(map(agree, a, b)))


def usually_at_least(a: int, b: int) -> bool:
    """`a >= b`, where anything else would be an odd use of the model."""
    return _settled(a - b, is_expected=True)


@contextlib.contextmanager
def assuming(lengths: Mapping[str, int] | None) -> Iterator[list[Length]]:
    """Settle comparisons by one call's lengths, or with None by what is usual.

    It gives the conditions that were assumed. Each must come to zero or more.
    """
    conditions: list[Length] = []
    token = _assumptions.set((lengths, conditions))
    try:
        yield conditions
    finally:
        _assumptions.reset(token)


def spelt_condition(condition: Length) -> str:
    larger = _polynomial({monomial: max(n, 0) for monomial, n in condition.terms.items()})
    if isinstance(larger, Length):
        return f"{larger} must be at least {larger - condition}"
    return f"{larger - condition} must be at most {larger}"


def to_json(length: Length) -> dict[str, Any]:
    """docs/formats.md describes it. `json.dumps` takes it as its `default`."""
    terms = length.terms.items()
    return {"sum": [[n, *(a.name if isinstance(a, Free) else a for a in own)] for own, n in terms]}


_assumptions: ContextVar[tuple[Mapping[str, int] | None, list[Length]]] = ContextVar("assumptions")


def _settled(difference: int, is_expected: bool) -> bool:
    """Whether it is zero or more."""
    low, high = extremes(difference, {})
    if not isinstance(difference, Length) or low >= 0 or high < 0:
        return low >= 0
    if (context := _assumptions.get(None)) is None:
        raise Constrained(difference)
    lengths, conditions = context
    if lengths is None:
        guesses = (TYPICAL, 1, LONG) if is_expected else (TYPICAL,)
        names = names_in(difference)
        holds = any(substituted(difference, dict.fromkeys(names, n)) >= 0 for n in guesses)
    else:
        holds = substituted(difference, lengths) >= 0
    condition = difference if holds else -difference - 1
    if isinstance(condition, Length) and condition not in conditions:
        conditions.append(condition)
    return holds


def _terms(length: int) -> Mapping[Monomial, int]:
    return length.terms if isinstance(length, Length) else {(): length}


def _polynomial(terms: Mapping[Monomial, int]) -> int:
    kept = {monomial: n for monomial, n in terms.items() if n}
    return Length(kept) if any(kept) else kept.get((), 0)


def _rank(monomial: Monomial) -> tuple[int, list[str]]:
    return len(monomial), [*map(_spelt, monomial)]


def _spelt(atom: Free | Floor) -> str:
    return atom.name if isinstance(atom, Free) else f"(({atom.numerator}) // {atom.divisor})"
