"""Seeded programs that nest statements and expressions at random, with side effects in every position."""

import random
import re
import textwrap

# In a template, $E is an expression, $V a target, $O an operator, and $B an indented block.
PRELUDE = """from contextlib import suppress
class Box: _n = 1
a, b, box, xs, d = 2, 3, Box(), [1, 2, 3], {0: 4, 1: 5}
"""
ATOMS = ("a", "b", "0", "1", "7", "-2", "box._n", "effect(a)", "effect(5)")
CHOICES = {
    "V": ("a", "b", "box._n", "xs[effect(1)]", "d[effect(b) % 2]", "[box][effect(0)]._n"),
    "O": ("+", "-", "//", "%", "&", "|", "^"),
}
EXPRESSIONS = (
    *("($E $O $E)", "($E $O $E)", "effect(int($E))", "($E if $E else $E)", "($E and $E or $E)", "($E < $E <= $E)"),
    *("xs[$E % 3]", "d.get($E, $E)", "sum($E + i for i in xs if $E)", "(lambda p, q=$E: p $O q)($E)"),
    *("len(f'{$E:>4}')", "max(*[$E, $E], *xs)", "len({$E: $E for _ in xs})", "len(xs[$E:$E])"),
)
SIMPLE = ("$V = $E", "$V $O= $E", "$V, *_, $V = $E, 0, $E", "$V = $V = $E", "print(w := $E, w)", "$V: int = $E")
COMPOUND = (
    "if $E:\n$B\nelif $E:\n$B",
    "for i in range($E % 3):\n$B\n    if $E: break\nelse:\n$B",
    "try:\n$B\n    assert $E\nexcept (ArithmeticError, AssertionError) as e:\n    print(repr(e))\nelse:\n$B",
    "try:\n$B\nfinally:\n$B",
    "try:\n$B\n    raise ValueError($E)\nexcept* ValueError:\n    effect($E)",
    "with suppress(ZeroDivisionError):\n$B",
    "match [$E, $E]:\n    case [0, m] | [m, 1] if $E: print(m)\n    case [*m]: print(m)",
    "def f(a=$E, b=1):\n$B\n    try: return $E\n    finally: effect(a)\nprint(f())",
    "def g(a=1, b=2):\n    yield $E\n$B\n    yield from xs\nprint(*g())",
    "class C:\n$B",
)


def generate(seed):
    chance = random.Random(seed)

    def fill(template, depth):
        return re.sub(r"\$([EVOB])", lambda hole: part(hole[1], depth), template)

    def part(kind, depth):
        if kind == "B":
            return textwrap.indent(statement(depth - 1), "    ")
        if kind == "E":
            template = chance.choice(EXPRESSIONS if depth >= 0 and chance.random() < 0.5 else ATOMS)
            # Before 3.12, an f-string can't hold another with the same quotes.
            return fill(template, -1 if "f'" in template else depth - 1)
        return chance.choice(CHOICES[kind])

    def statement(depth):
        return fill(chance.choice(COMPOUND + SIMPLE if depth > 0 else SIMPLE), depth)

    return PRELUDE + "\n".join(statement(2) for _ in range(5)) + "\nprint(a, b, box._n, xs, d)\n"
