"""Which parts of a plan run whichever way its conditions fall, and which can run at all.

A loop is taken to run, unless it plainly can't: a plan that works only when it has no rows is not a valid one.
"""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def reached(tree: ast.Module) -> set[ast.AST]:
    """Leaves out branches, handlers, functions that nothing calls, and whatever follows a way out."""
    bodies = _bodies(tree)
    deferred = {node for node in ast.walk(tree) if _defined_name(node)}
    leaving = {name for name, body in bodies.items() if any(_exits(part) for top in body for part in ast.walk(top))}
    found: set[ast.AST] = set()
    pending = list(_until_way_out(tree.body, leaving))
    while pending:
        found.add(node := pending.pop())
        if node not in deferred:
            pending += _until_way_out(_sure_parts(node), leaving)
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            pending += _until_way_out(bodies.pop(last_word(node), []), leaving)
    return found


def reachable(tree: ast.Module) -> set[ast.AST]:
    """Leaves out only what a constant condition rules out, and the functions that nothing names."""
    named = {last_word(node) for node in ast.walk(tree) if isinstance(getattr(node, "ctx", None), ast.Load)}
    found: set[ast.AST] = set()
    pending: list[ast.AST] = [tree]
    while pending:
        found.add(node := pending.pop())
        is_dead = isinstance(node, ast.If | ast.While) and _truth(node.test) is not None
        is_empty = isinstance(node, ast.For) and _truth(node.iter) is False
        if (name := _defined_name(node)) is None or name in named:
            pending += _sure_parts(node) if is_dead or is_empty else ast.iter_child_nodes(node)
    return found


def last_word(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _defined_name(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.Assign([ast.Name(name)], ast.Lambda()):
            return name
    return None


def _bodies(tree: ast.Module) -> dict[str, Sequence[ast.AST]]:
    """Of the functions that a name is sure to mean."""
    counts = Counter(map(_defined_name, ast.walk(tree)))
    bodies: dict[str, Sequence[ast.AST]] = {}
    for node in ast.walk(tree):
        if (name := _defined_name(node)) and counts[name] == 1:
            if isinstance(node, ast.Assign):
                bodies[name] = [node.value]
            elif isinstance(node, ast.FunctionDef) and not node.decorator_list:
                bodies[name] = node.body
    return bodies


def _sure_parts(node: ast.AST) -> Sequence[ast.AST]:
    match node:
        case ast.If(test, body, orelse):
            truth = _truth(test)
            return [test, *([] if truth is None else body if truth else orelse)]
        case ast.While(test, body):
            return [test, *([] if _truth(test) is False else body)]
        case ast.For(_, items, body):
            return [items, *([] if _truth(items) is False else body)]
        case ast.IfExp(first) | ast.Assert(first) | ast.Match(first) | ast.BoolOp(_, [first, *_]):
            return [first]
        case ast.Compare(left, _, [right, *_]):
            return [left, right]
        case ast.Try(body) | ast.TryStar(body):
            return [*node.finalbody, *body]
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            loop = node.generators[0]
            if _truth(loop.iter) is False:
                return [loop.iter]
            if any(each.ifs for each in node.generators):
                return [loop.iter, *loop.ifs[:1]]
    return list(ast.iter_child_nodes(node))


def _truth(test: ast.expr) -> bool | None:
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
        case ast.Constant(value):
            return bool(value)
        case ast.List([]) | ast.Tuple([]) | ast.Dict([]) | ast.Call(ast.Name("range"), [ast.Constant(0)]):
            return False
    return None


def _until_way_out(nodes: Sequence[ast.AST], leaving: set[str]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if isinstance(node, ast.Raise) or (isinstance(node, ast.stmt) and _may_leave(node, leaving)):
            return


def _may_leave(statement: ast.stmt, leaving: set[str]) -> bool:
    """Whether what follows may be skipped with no failure. `leaving` names the functions that may end the plan."""
    pending: list[tuple[ast.AST, bool]] = [(statement, False)]
    while pending:
        node, is_in_loop = pending.pop()
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break | ast.Continue) and not is_in_loop):
            return True
        if _exits(node) or (isinstance(node, ast.Call) and last_word(node.func) in leaving):
            return True
        if not isinstance(node, _Function):
            is_in_loop |= isinstance(node, ast.For | ast.While)
            pending += [(child, is_in_loop) for child in ast.iter_child_nodes(node)]
    return False


def _exits(node: ast.AST) -> bool:
    match node:
        case ast.Raise(ast.Name("SystemExit") | ast.Call(ast.Name("SystemExit"))):
            return True
    return isinstance(node, ast.Call) and last_word(node.func) in ("exit", "quit")
