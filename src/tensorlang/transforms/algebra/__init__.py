"""Algebra over the real numbers: a normal form beside the IR's exact one, laws, and `simplify`.

`reading` and `writing` convert from and to the IR. `terms`, `arithmetic`, `views` and `building` are the normal
form. `matching` and `laws` rewrite it, `distributing` and `costs` make it cheap, and `guards` keeps it finite.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tensorlang.ir import Node, substitute
from tensorlang.ir.ops.markers import CUSTOM_GRAD
from tensorlang.transforms.algebra.costs import work
from tensorlang.transforms.algebra.distributing import cancelled, expanded, factored
from tensorlang.transforms.algebra.laws import MOST_PASSES, Law, rewritten
from tensorlang.transforms.algebra.reading import Reader
from tensorlang.transforms.algebra.terms import Term, subterms
from tensorlang.transforms.algebra.writing import Writer
from tensorlang.transforms.preparation import unmark

Library = Callable[[str], Sequence[Law]]
"""The built-in laws, by the name of their list in `std/laws`."""

_TOLERATED = 1.2
"""How much more than the function as written its normal form may cost."""


def normal(terms: Sequence[Term], library: Library) -> list[Term]:
    return rewritten(terms, library("identities"), MOST_PASSES)


def stable(terms: Sequence[Term], library: Library) -> list[Term]:
    return rewritten(terms, library("stable"))


def written(terms: Sequence[Term], reader: Reader, arguments: Mapping[Node, Node] | None = None) -> list[Node]:
    """Terms as IR, on the nodes that `reader` met, or on the `arguments` that those stand for."""
    return Writer({term: (arguments or {}).get(node, node) for node, term in reader.leaves.items()}).write(terms)


def _solved(terms: list[Term], library: Library) -> list[Term]:
    # The pattern of an inverse is slow to make, and it needs a custom gradient to match.
    possible = any(term.op is CUSTOM_GRAD for term in subterms(terms))
    return rewritten(terms, library("solving")) if possible else terms


def simplified(
    roots: Sequence[Node], reader: Reader, arguments: Mapping[Node, Node], library: Library, laws: Sequence[Law]
) -> list[Node]:
    """The cheapest stable form that was found."""
    forms, used_a_law, reader.keeps_guards = [], False, True
    for keeps_shared in (True, False):
        reader.keeps_shared = keeps_shared
        read = reader.read(roots)
        lawful = rewritten(read, [*laws, *library("identities")], MOST_PASSES)
        short = cancelled(lawful)
        steady = _solved(stable(short, library), library)
        used_a_law |= lawful != read or steady != short
        forms.append(written(factored(steady), reader, arguments))
        if not reader.found_shared:
            break
    best = min(forms, key=work)
    # Flattening can lose more sharing than the writer finds again.
    return best if used_a_law or work(best) <= _TOLERATED * work(roots) else substitute(roots, arguments)


def proved_equal(left: Sequence[Node], right: Sequence[Node], reader: Reader, library: Library) -> bool:
    """Whether two lists of nodes reach the same terms. Only their values count, not their derivatives."""

    def values(nodes: Sequence[Node]) -> list[Term]:
        return normal(reader.read(unmark(nodes)), library)

    def steadied(nodes: Sequence[Node]) -> list[Term]:
        return expanded(values(written(_solved(stable(normal(reader.read(nodes), library), library), library), reader)))

    ours, theirs = values(left), values(right)
    return ours == theirs or expanded(ours) == expanded(theirs) or steadied(left) == steadied(right)
