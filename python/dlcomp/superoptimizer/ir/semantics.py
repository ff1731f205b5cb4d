"""What a snippet means, as terms over bit vectors: values, poison, and what is undefined."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from dlcomp.errors import DlcompError
from dlcomp.superoptimizer import clock
from dlcomp.superoptimizer.ir.snippets import ADDRESS, Instruction, Snippet, ones

try:
    import bitwuzla
except ImportError:
    raise DlcompError(
        "the superoptimizer needs the package bitwuzla", "install dlcomp with its extra `superopt`"
    ) from None

Term = Any

_PLAIN = {
    "addi": "BV_ADD",
    "subi": "BV_SUB",
    "andi": "BV_AND",
    "ori": "BV_OR",
    "xori": "BV_XOR",
    "shli": "BV_SHL",
    "shrui": "BV_SHR",
    "shrsi": "BV_ASHR",
}
_DIVISIONS = {"divui": "BV_UDIV", "divsi": "BV_SDIV", "remui": "BV_UREM", "remsi": "BV_SREM"}
_ORDERS = ("slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_COMPARISONS = {"eq": "EQUAL", "ne": "DISTINCT"} | {x: f"BV_{x.upper()}" for x in _ORDERS}
_EXTREMES = {"minsi": "BV_SLT", "maxsi": "BV_SGT", "minui": "BV_ULT", "maxui": "BV_UGT"}
_OVERFLOWS = {"addi": "ADD", "subi": "SUB", "muli": "MUL"}
_LIMB = 32
_CELL = 9
"""A byte of memory, under a bit that says whether it is poison."""


class Value(NamedTuple):
    bits: Term
    poison: Term


class Meaning(NamedTuple):
    outputs: list[Value]
    undefined: Term
    memories: dict[int, Term]
    """Those that it has used, as it leaves them."""


class Terms:
    """With `abstracts`, a wide product or quotient is only known to be a function of its operands.

    The true operation is one such function, so what holds for all of them holds for it.
    """

    def __init__(self, seconds: float = 0, abstracts: bool = False) -> None:
        self._manager, options = bitwuzla.TermManager(), bitwuzla.Options()
        options.set(bitwuzla.Option.PRODUCE_MODELS, True)
        if not clock.counts_work():
            options.set(bitwuzla.Option.TIME_LIMIT_PER, max(1, int(1000 * seconds)))
        self.solver, self._seconds = bitwuzla.Bitwuzla(self._manager, options), seconds
        self.false, self._abstracts = self._manager.mk_false(), abstracts
        self._unknowns: dict[object, Term] = {}

    def __call__(self, kind: str, *operands: Term, at: Sequence[int] = ()) -> Term:
        return self._manager.mk_term(getattr(bitwuzla.Kind, kind), list(operands), list(at))

    def is_satisfiable(self, *assumptions: Term) -> bool | None:
        """None if the time has run out."""
        if clock.counts_work():
            end = clock.now() + self._seconds
            self.solver.configure_terminator(lambda: clock.spend(clock.SOLVER_POLL) > end)
        answers = {bitwuzla.Result.SAT: True, bitwuzla.Result.UNSAT: False}
        return answers.get(self.solver.check_sat(*assumptions))

    def any(self, conditions: Sequence[Term]) -> Term:
        possible = [x for x in conditions if x != self.false]
        return reduce(lambda a, b: self("OR", a, b), possible) if possible else self.false

    def number(self, value: int, width: int) -> Term:
        sort = self._manager.mk_bv_sort(width)
        return self._manager.mk_bv_value(sort, str(value & ones(width)), 10)

    def unknown(self, width: int) -> Value:
        sorts = self._manager.mk_bv_sort(width), self._manager.mk_bool_sort()
        return Value(*map(self._manager.mk_const, sorts))

    def memory(self, number: int) -> Term:
        """As it is at first."""
        sorts = map(self._manager.mk_bv_sort, (ADDRESS, _CELL))
        return self._once(number, lambda: self._manager.mk_array_sort(*sorts))

    def cell(self, memory: Term, address: Term) -> Value:
        cell = self("ARRAY_SELECT", memory, address)
        return Value(self._part(cell, 0, 8), self._is(self._part(cell, 8, 1), 1))

    def meaning(self, snippet: Snippet, inputs: Sequence[Value]) -> Meaning:
        values, undefined, memories = list(inputs), [], dict[int, Term]()
        for instruction in snippet.instructions:
            operands = [values[x] for x in instruction.operands]
            if instruction.name in ("load", "store"):
                undefined.append(operands[-1].poison)
                values.append(self._access(instruction, operands, memories))
                continue
            values.append(self._value(instruction, operands))
            if instruction.name in _DIVISIONS:
                undefined += self._traps(instruction, *operands)
        return Meaning([values[x] for x in snippet.outputs], self.any(undefined), memories)

    def _value(self, instruction: Instruction, operands: list[Value]) -> Value:
        if instruction.name == "select":  # The side that is not taken may be poison.
            condition, then, otherwise = operands
            is_set = self._is(condition.bits, 1)
            bits, poison = (self("ITE", is_set, *sides) for sides in zip(then, otherwise))
            return Value(bits, self.any([condition.poison, poison]))
        given = [x.bits for x in operands]
        bits = self._bits(instruction, *given)
        poisons = [x.poison for x in operands]
        poisons += [self._breaks(instruction, flag, bits, *given) for flag in instruction.flags]
        if instruction.name in ("shli", "shrui", "shrsi"):
            poisons.append(self("BV_UGE", given[1], self.number(*[instruction.width] * 2)))
        return Value(bits, self.any(poisons))

    def _bits(self, instruction: Instruction, *given: Term) -> Term:
        name, width = instruction.name, instruction.width
        if name in _PLAIN:
            return self(_PLAIN[name], *given)
        if name in _COMPARISONS:
            return self._flag(self(_COMPARISONS[name], *given), 1)
        if name in _EXTREMES:
            return self("ITE", self(_EXTREMES[name], *given), *given)
        if name in _DIVISIONS:
            is_hidden = self._abstracts and width >= _LIMB
            return self._apply(name, width, *given) if is_hidden else self(_DIVISIONS[name], *given)
        match name:
            case "constant":
                return self.number(instruction.number, width)
            case "muli":
                return self._product(*given, width=width)
            case "mulhui":
                return self._part(self._product(*given, width=2 * width), width, width)
            case "mulhsi":
                wide = (self._resized(x, 2 * width, "SIGN") for x in given)
                return self._part(self._product(*wide, width=2 * width), width, width)
            case "trunci" | "extui" | "extsi":
                return self._resized(given[0], width, "SIGN" if name == "extsi" else "ZERO")
            case "absi":
                is_negative = self("BV_SLT", given[0], self.number(0, width))
                return self("ITE", is_negative, self("BV_NEG", given[0]), given[0])
            case "ctpop":
                return self._resized(self._count(given[0]), width)
            case "ctlz" | "cttz":
                count = self.number(width, width)
                for zeros in reversed(range(width)):
                    bit = self._part(given[0], zeros if name == "cttz" else width - 1 - zeros, 1)
                    count = self("ITE", self._is(bit, 1), self.number(zeros, width), count)
                return count
        raise DlcompError(f"the prover has no rule for {name}")

    def _breaks(self, instruction: Instruction, flag: str, result: Term, *given: Term) -> Term:
        name, is_signed = instruction.name, flag == "nsw"
        if name in _OVERFLOWS:
            return self(f"BV_{'S' if is_signed else 'U'}{_OVERFLOWS[name]}_OVERFLOW", *given)
        if name == "trunci":
            undone = self._resized(result, _width(given[0]), "SIGN" if is_signed else "ZERO")
        elif name == "shli":
            undone = self("BV_ASHR" if is_signed else "BV_SHR", result, given[1])
        else:
            undone = self("BV_MUL" if name in _DIVISIONS else "BV_SHL", result, given[1])
        return self("DISTINCT", undone, given[0])

    def _traps(self, instruction: Instruction, dividend: Value, divisor: Value) -> list[Term]:
        traps = [divisor.poison, self._is(divisor.bits, 0)]
        if instruction.name.endswith("si"):
            is_lowest = self._is(dividend.bits, 1 << instruction.width - 1)
            may_be = self.any([dividend.poison, is_lowest])
            traps.append(self("AND", self._is(divisor.bits, -1), may_be))
        return traps

    def _access(
        self, instruction: Instruction, operands: list[Value], memories: dict[int, Term]
    ) -> Value:
        """Byte by byte, since buffers of different types may overlap."""
        memory = memories.setdefault(instruction.number, self.memory(instruction.number))
        offsets = (self.number(n, ADDRESS) for n in range(instruction.width // 8))
        addresses = [self("BV_ADD", operands[-1].bits, offset) for offset in offsets]
        if instruction.name == "load":
            cells = [self.cell(memory, address) for address in addresses]
            bits = reduce(lambda low, high: self("BV_CONCAT", high, low), (x.bits for x in cells))
            return Value(bits, self.any([x.poison for x in cells]))
        for number, address in enumerate(addresses):
            byte = self._part(operands[0].bits, 8 * number, 8)
            cell = self("BV_CONCAT", self._flag(operands[0].poison, 1), byte)
            memory = self("ARRAY_STORE", memory, address, cell)
        memories[instruction.number] = memory
        return operands[0]

    def _product(self, left: Term, right: Term, *, width: int) -> Term:
        """Without signs. In limbs, code that multiplies by halves has the same terms."""
        if not self._abstracts or _width(left) < _LIMB:
            return self("BV_MUL", self._resized(left, width), self._resized(right, width))
        total = self.number(0, width)
        for i in range(0, _width(left), _LIMB):
            for j in range(0, min(_width(right), width - i), _LIMB):
                partial = self._limb_product(
                    self._part(left, i, _LIMB), self._part(right, j, _LIMB)
                )
                shifted = self("BV_SHL", self._resized(partial, width), self.number(i + j, width))
                total = self("BV_ADD", total, shifted)
        return total

    def _limb_product(self, left: Term, right: Term) -> Term:
        left, right = map(self.solver.simplify_term, (left, right))
        if left.is_value() or right.is_value():
            return self("BV_MUL", *(self._resized(x, 2 * _LIMB) for x in (left, right)))
        product = self._apply("product", 2 * _LIMB, left, right)
        self.solver.assert_formula(
            self("EQUAL", product, self._apply("product", 2 * _LIMB, right, left)),
            self("BV_ULE", product, self.number(ones(_LIMB) ** 2, 2 * _LIMB)),
        )
        return product

    def _apply(self, name: str, width: int, *operands: Term) -> Term:
        sorts = [x.sort() for x in operands], self._manager.mk_bv_sort(width)
        function = self._once((name, width), lambda: self._manager.mk_fun_sort(*sorts))
        return self("APPLY", function, *operands)

    def _once(self, key: object, sort: Callable[[], Any]) -> Term:
        if key not in self._unknowns:
            self._unknowns[key] = self._manager.mk_const(sort())
        return self._unknowns[key]

    def _count(self, bits: Term) -> Term:
        """As a tree, which is how programs count too, and so is quickly proved equal to them."""
        if (half := _width(bits) // 2) == 0:
            return bits
        halves = (self._count(self._part(bits, start, half)) for start in (0, half))
        return self("BV_ADD", *(self._resized(x, _width(x) + 1) for x in halves))

    def _resized(self, bits: Term, width: int, extension: str = "ZERO") -> Term:
        if width <= _width(bits):
            return self._part(bits, 0, width)
        return self(f"BV_{extension}_EXTEND", bits, at=[width - _width(bits)])

    def _part(self, bits: Term, start: int, width: int) -> Term:
        return self("BV_EXTRACT", bits, at=[start + width - 1, start])

    def _is(self, bits: Term, value: int) -> Term:
        return self("EQUAL", bits, self.number(value, _width(bits)))

    def _flag(self, condition: Term, width: int) -> Term:
        return self("ITE", condition, self.number(1, width), self.number(0, width))


def _width(bits: Term) -> int:
    return int(bits.sort().bv_size())
