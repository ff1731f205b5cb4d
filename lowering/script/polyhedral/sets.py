"""Between the algebra of sizes and isl's sets and functions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce

import islpy as isl

from dlcomp.dialects.symbolic import Apply, Atom, Size, Symbol, sizes
from dlcomp.errors import ScheduleError

IN, OUT, SET, PARAM = isl.dim_type.in_, isl.dim_type.out, isl.dim_type.set, isl.dim_type.param
MOST_OPERATIONS = 20_000_000
"""Of isl, for one step: some tens of seconds."""

CONTEXT = isl.Context()


@contextmanager
def bounded_effort(operations: int = MOST_OPERATIONS) -> Iterator[None]:
    before = CONTEXT.get_max_operations()
    CONTEXT.set_max_operations(operations)
    CONTEXT.reset_operations()
    try:
        yield
    except isl.Error as error:
        if "maximal number of operations" not in str(error):
            raise
        raise ScheduleError("these loops are too intricate to analyse") from None
    finally:
        CONTEXT.set_max_operations(before)
        CONTEXT.reset_operations()


def universe(rank: int) -> isl.Set:
    return isl.Set.universe(isl.Space.set_alloc(CONTEXT, 0, rank))


def number(rank: int, value: int) -> isl.PwAff:
    return isl.PwAff.val_on_domain(universe(rank), val(value))


def val(value: int) -> isl.Val:
    return isl.Val.read_from_str(CONTEXT, str(value))


def axis(rank: int, position: int) -> isl.PwAff:
    return isl.PwAff.var_on_domain(isl.LocalSpace.from_space(universe(rank).space), SET, position)


def axes(rank: int) -> list[isl.PwAff]:
    return [axis(rank, position) for position in range(rank)]


def scaled(function: isl.PwAff, factor: int) -> isl.PwAff:
    return function.scale_val(val(factor))


def shifted(function: isl.PwAff, amount: int) -> isl.PwAff:
    return function.add_constant_val(val(amount))


def quotient(function: isl.PwAff, divisor: int) -> isl.PwAff:
    return function.scale_down_val(val(divisor)).floor()


def remainder(function: isl.PwAff, divisor: int) -> isl.PwAff:
    return function.mod_val(val(divisor))


def graph(domain: isl.Set, functions: Iterable[isl.PwAff]) -> isl.Map:
    """From each point of `domain` to the values of `functions` there."""
    parts = map(isl.Map.from_pw_aff, functions)
    return reduce(isl.Map.flat_range_product, parts, isl.Map.from_domain(domain))


def pairs(relation: isl.Map) -> isl.Set:
    """Each with the coordinates of both ends."""
    return relation.wrap().flatten()


def functions_of(relation: isl.Map) -> list[isl.PwAff]:
    """`relation` must be single-valued."""
    whole = relation.as_pw_multi_aff()
    return [whole.get_pw_aff(position) for position in range(relation.dim(OUT))]


def composed(function: isl.PwAff, rank: int, arguments: Sequence[isl.PwAff]) -> isl.PwAff:
    """`function` of `arguments`, which are functions of `rank` coordinates."""
    return function.pullback_pw_multi_aff(graph(universe(rank), arguments).as_pw_multi_aff())


def depends(function: isl.PwAff, position: int) -> bool:
    """Whether its value, and not just its domain, is written in terms of that coordinate."""
    return any(formula.involves_dims(IN, position, 1) for _, formula in function.get_pieces())


def union(parts: Iterable[isl.Map]) -> isl.Map:
    return reduce(isl.Map.union, parts).coalesce()


def span(domain: isl.Set, function: isl.PwAff) -> tuple[int | None, int | None]:
    """The least and the greatest value, if they are the same for all sizes."""
    values = graph(domain, [function]).range()
    values = values.project_out(PARAM, 0, values.dim(PARAM))
    low, high = values.dim_min_val(0), values.dim_max_val(0)
    return (low.to_python() if low.is_int() else None, high.to_python() if high.is_int() else None)


class Parameters:
    """isl's parameters. Each stands for a symbol, or for a term that is not linear."""

    def __init__(self) -> None:
        self.sizes: dict[str, Size] = {}
        self._names: dict[Size, str] = {}

    def function(self, size: Size, rank: int) -> isl.PwAff:
        if size not in self._names:
            self.sizes[name := f"p{len(self._names)}"] = size
            self._names[size] = name
        return isl.PwAff.param_on_domain_id(
            universe(rank), isl.Id(self._names[size], context=CONTEXT)
        )

    def known(self) -> isl.Set:
        """That sizes are not negative."""
        found = universe(0)
        for size in [x for x in self.sizes.values() if sizes.at_most(0, x)]:
            found = found.intersect(self.function(size, 0).nonneg_set())
        return found.params()

    def without(self, points: isl.Set, is_unknown: Callable[[Size], bool]) -> isl.Set:
        """The points that are there for some value of the unknown parameters."""
        for position in reversed(range(points.dim(PARAM))):
            if is_unknown(self.sizes[points.get_dim_name(PARAM, position)]):
                points = points.project_out(PARAM, position, 1)
        return points

    def used_by(self, x: isl.Set | isl.PwAff) -> list[Size]:
        used = [n for n in range(x.dim(PARAM)) if x.involves_dims(PARAM, n, 1)]
        return [self.sizes[x.get_space().get_dim_name(PARAM, n)] for n in used]


class Space:
    """Writes sizes as functions of some loops' variables."""

    def __init__(self, parameters: Parameters, counters: Sequence[tuple[Symbol, int]] = ()) -> None:
        """Each counter is its variable times a sign."""
        self.parameters, self.rank = parameters, len(counters)
        self._known: dict[Atom, isl.PwAff] = {
            counter: scaled(axis(self.rank, position), sign)
            for position, (counter, sign) in enumerate(counters)
        }

    def function(self, size: Size) -> isl.PwAff:
        total = number(self.rank, 0)
        for monomial, factor in sizes.terms(size).items():
            factors = {atom: self._atom(atom) for atom in monomial}
            varying = tuple(atom for atom in monomial if not factors[atom].is_cst())
            parts = [factors[atom] for atom in monomial if len(varying) < 2 or atom not in varying]
            if len(varying) > 1:
                parts.append(self.parameters.function(sizes.from_terms([(varying, 1)]), self.rank))
            total = total.add(reduce(isl.PwAff.mul, parts, number(self.rank, factor)))
        return total.coalesce()

    def holds(self, condition: Size) -> isl.Set:
        return self.function(condition).non_zero_set().coalesce()

    def _atom(self, atom: Atom) -> isl.PwAff:
        if atom not in self._known:
            self._known[atom] = self._new(atom)
        return self._known[atom]

    def _new(self, atom: Atom) -> isl.PwAff:
        match atom:
            case Apply(function="floordiv", arguments=(dividend, int(divisor))):
                return quotient(self.function(dividend), divisor)
            case Apply(function=name, arguments=arguments) if name in _PIECEWISE:
                return _PIECEWISE[name](*map(self.function, arguments))
        return self.parameters.function(atom.expr, self.rank)


_PIECEWISE: Mapping[str, Callable[..., isl.PwAff]] = {
    "min": isl.PwAff.min,
    "max": isl.PwAff.max,
    "le": lambda a, b: a.le_set(b).indicator_function(),
    "eq": lambda a, b: a.eq_set(b).indicator_function(),
    "select": isl.PwAff.cond,
}

_OP = isl.ast_expr_op_type
_MEANINGS: Mapping[object, Callable[..., Size]] = {
    **dict.fromkeys((_OP.and_, _OP.and_then), lambda a, b: a * b),
    **dict.fromkeys((_OP.or_, _OP.or_else), sizes.maximum),
    **dict.fromkeys((_OP.div, _OP.fdiv_q, _OP.pdiv_q), sizes.floordiv),
    **dict.fromkeys((_OP.pdiv_r, _OP.zdiv_r), lambda a, b: a % b),
    **dict.fromkeys((_OP.cond, _OP.select), sizes.select),
    _OP.max: lambda *x: reduce(sizes.maximum, x),
    _OP.min: lambda *x: reduce(sizes.minimum, x),
    _OP.minus: lambda a: -a,
    _OP.add: lambda a, b: a + b,
    _OP.sub: lambda a, b: a - b,
    _OP.mul: lambda a, b: a * b,
    _OP.eq: sizes.equal,
    _OP.le: sizes.less_equal,
    _OP.lt: lambda a, b: sizes.less_equal(a + 1, b),
    _OP.ge: lambda a, b: sizes.less_equal(b, a),
    _OP.gt: lambda a, b: sizes.less_equal(b + 1, a),
}


def to_size(expression: isl.AstExpr, names: Mapping[str, Size]) -> Size:
    kind = expression.get_type()
    if kind == isl.ast_expr_type.int:
        return int(expression.get_val().to_python())
    if kind == isl.ast_expr_type.id:
        return names[expression.get_id().get_name()]
    operands = (expression.get_op_arg(n) for n in range(expression.get_op_n_arg()))
    return _MEANINGS[expression.get_op_type()](*(to_size(x, names) for x in operands))
