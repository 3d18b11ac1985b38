"""Summarizes one source file as the flat table that raydoctor/versions/history.py describes."""

import ast
import re
import sys

from scripts.name_history.packages import ROOTS

Function = ast.FunctionDef | ast.AsyncFunctionDef
RETIRED = re.compile(r"deprecat|removed|no longer|moved|renamed", re.I)
RETIRED_WORDS = ("eprecat", "EPRECAT", "no longer", "moved", "renamed")
FUNCTION = re.compile(r"(\n( *)(?:async )?def (?:.*[^:\n]\n(?=\2[ )]))*.*:)((?:\n+\2 .*)+)")
LAZY = re.compile(r"^ {0,8}(def __getattr__\((?!self)|__getattr__\b.*=|sys\.modules\[__name__\])", re.M)
WRITES_GLOBALS = re.compile(r"(globals|locals|vars)\(\)(\[[^\n]*\] =|\.update)|setattr\(\s*sys\.modules")
DEFINITION = re.compile(r"\n(?:def (\w+)|class (\w+)(?:\(([\w, ]+)\))?)")
EXPORTS = re.compile(r"\n__all__ = \[([^\]]*)\]")
INSTANCE_ATTRIBUTE = re.compile(r"self\.(\w+)(?::[^=\n]+)? = ")
IMPORTED_FROM = re.compile(r"from ([\w.]+) import (\([^)]*\)|.*)")
IMPORTED = re.compile(r"import ([\w.]+)(?: as (\w+))?")
FOREIGN = tuple(f"{root}." for root in ROOTS)
PLAIN_BASES = {"object", "ABC", "Generic", "Protocol", "Exception", "Enum"}


def skim(source: str) -> dict[str, str]:
    """List a file's functions and classes without parsing it."""
    table = {"": "?"}
    for function, name, bases in DEFINITION.findall(source):
        table[function or name] = "v" if function else ",".join(["c?", *re.findall(r"\w+", bases)])
    if exports := EXPORTS.search(source):
        table |= {"+": "v"} | {f"+{name}": "v" for name in re.findall(r"\w+", exports[1])}
    return table


def parse(source: str) -> ast.Module:
    """Parse a file without the bodies of functions that cannot be stubs, which are most of its text."""

    def emptied(function: re.Match[str]) -> str:
        head, indent, body = function.groups()
        is_whole = body.count('"""') % 2 == 0 and body.count("'''") % 2 == 0
        if not is_whole or "__getattr__" in head or any(word in function[0] for word in RETIRED_WORDS):
            return function[0]
        return head + "\n" * body.count("\n") + f"{indent}    pass"

    try:
        return ast.parse(FUNCTION.sub(emptied, source))
    except SyntaxError:
        return ast.parse(source)


def summarize(source: str, module: str, is_package: bool) -> dict[str, str]:
    try:
        tree = parse(source)
    except (SyntaxError, ValueError):
        return skim(source)
    reader = ModuleReader(source, module, is_package)
    reader.read(tree.body, certain=True)
    return reader.table | dict.fromkeys(foreign_names(source, module), "v")


def foreign_names(source: str, module: str) -> set[str]:
    """Find the names that a file takes from the other covered packages, each after an `@`."""
    own = module.partition(".")[0] + "."

    def is_foreign(name: str) -> bool:
        return f"{name}.".startswith(FOREIGN) and not f"{name}.".startswith(own)

    used = set()
    for origin, names in IMPORTED_FROM.findall(source):
        if is_foreign(origin):
            used |= {
                f"{origin}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", re.sub("#.*", "", names))
            }
    for origin, alias in set(IMPORTED.findall(source)):
        if is_foreign(origin):
            tails = re.findall(rf"{re.escape(alias or origin)}((?:\.\w+)+)", source)
            used |= {origin, *(origin + tail for tail in tails)}
    return {f"@{name}" for name in used}


def dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript):
        return dotted(node.value)
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def strings(node: ast.AST) -> list[str]:
    return [n.value for n in ast.walk(node) if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def is_fatal_deprecation(node: ast.AST) -> bool:
    """Recognise RLlib's `deprecation_warning(error=True)` and `@Deprecated(error=True)`."""
    return (
        isinstance(node, ast.Call)
        and "deprecat" in dotted(node.func).lower()
        and any(word.arg == "error" and getattr(word.value, "value", None) is True for word in node.keywords)
    )


def is_plain(statement: ast.stmt) -> bool:
    """Say whether the next statement always runs after this one."""
    if isinstance(statement, ast.If):
        return all(map(is_plain, statement.body + statement.orelse))
    return isinstance(statement, ast.Expr | ast.Assign | ast.AugAssign | ast.Import | ast.ImportFrom)


def refuses(body: list[ast.stmt]) -> bool:
    """Say whether a block always raises that something has been retired."""
    for statement in body:
        if isinstance(statement, ast.Raise):
            return bool(RETIRED.search(ast.unparse(statement)))
        if isinstance(statement, ast.Expr) and is_fatal_deprecation(statement.value):
            return True
        if isinstance(statement, ast.If) and dotted(getattr(statement.test, "func", statement)) == "log_once":
            if refuses(statement.body):
                return True
        elif not is_plain(statement):
            return False
    return False


def tested_argument(test: ast.expr) -> str:
    """Name the argument of a test that only asks whether it was given."""
    if not isinstance(test, ast.Compare):
        return dotted(test)
    if isinstance(test.ops[0], ast.In) and isinstance(test.left, ast.Constant):
        return str(test.left.value) if dotted(test.comparators[0]) == "kwargs" else ""
    return dotted(test.left) if isinstance(test.ops[0], ast.IsNot | ast.NotEq) else ""


def assigned(statement: ast.stmt) -> list[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    flat = [part for target in targets for part in getattr(target, "elts", [target])]
    return [target.id for target in flat if isinstance(target, ast.Name)]


class ModuleReader:
    def __init__(self, source: str, module: str, is_package: bool) -> None:
        self.lines = source.split("\n")
        self.module = module
        self.package = module if is_package else module.rpartition(".")[0]
        self.is_lazy = ("__getattr__" in source or "sys.modules[" in source) and bool(LAZY.search(source))
        writes = ("s()" in source or "sys.modules" in source) and WRITES_GLOBALS.search(source)
        self.table = {"": "?" if self.is_lazy or writes else "m"}
        self.imports: dict[str, str] = {}
        self.values: dict[str, ast.expr | None] = {}

    def absolute(self, name: str) -> str:
        first, dot, rest = name.partition(".")
        if first in self.imports:
            return self.imports[first] + dot + rest
        return f"{self.module}.{name}" if first in self.table else name

    def read(self, body: list[ast.stmt], certain: bool = False) -> None:
        for statement in body:
            if certain and (isinstance(statement, ast.Raise) or refuses([statement])):
                self.table[""] = "!"
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                self.read_import(statement)
            elif isinstance(statement, Function):
                self.read_function(statement, "")
            elif isinstance(statement, ast.ClassDef):
                self.read_class(statement)
            elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr):
                self.read_simple(statement, certain)
            elif isinstance(statement, ast.Delete):
                for target in statement.targets:
                    self.table.pop(dotted(target) or "-", None)
            else:
                self.read_block(statement)

    def read_block(self, statement: ast.stmt) -> None:
        test = ast.unparse(statement.test) if isinstance(statement, ast.If) else ""
        for handler in getattr(statement, "handlers", []):
            self.read(handler.body)
        self.read(getattr(statement, "orelse", []))
        # Under TYPE_CHECKING a lazy module lists what it provides, and any other what it does not.
        for_types = test.endswith("TYPE_CHECKING") and not test.startswith("not ")
        if "__main__" not in test and (self.table[""] == "?" or not for_types):
            self.read(getattr(statement, "body", []))

    def read_import(self, statement: ast.Import | ast.ImportFrom) -> None:
        origin = ""
        if isinstance(statement, ast.ImportFrom):
            parent = self.package.rsplit(".", statement.level - 1)[0] if statement.level else ""
            origin = ".".join(filter(None, [parent, statement.module]))
        for alias in statement.names:
            if alias.name == "*":
                self.table[f"*{origin}"] = "v"
                continue
            name = alias.asname or alias.name.partition(".")[0]
            target = f"{origin}.{alias.name}" if origin else alias.name if alias.asname else name
            self.imports[name] = target
            if origin == "builtins" or target.partition(".")[0] not in sys.stdlib_module_names:
                self.table[name] = f"={target}"

    def read_simple(self, statement: ast.stmt, certain: bool) -> None:
        first_line = self.lines[statement.lineno - 1].lstrip()
        if first_line.startswith("__all__"):
            is_literal = isinstance(statement.value, ast.List | ast.Tuple) and all(
                isinstance(item, ast.Constant) for item in statement.value.elts
            )
            self.table["+"] = self.table.get("+", "v") if is_literal else "?"
            self.table |= {f"+{name}": "v" for name in strings(statement)}
            return
        if self.is_lazy and re.match(r"\w*deprecated", first_line, re.I):
            # A table of old names that `__getattr__` still serves.
            parts = [self.values.get(dotted(getattr(node, "iter", node))) for node in ast.walk(statement)]
            for part in filter(None, [statement, *parts]):
                self.table |= {n: "v" for n in strings(part) if n.isidentifier() and n not in self.table}
        if isinstance(statement, ast.Expr):
            if certain and isinstance(statement.value, ast.Call) and (called := dotted(statement.value.func)):
                self.table[f"^{self.absolute(called)}"] = "v"
            return
        value = statement.value
        target = self.absolute(dotted(value)) if isinstance(value, ast.Name | ast.Attribute) else ""
        for name in assigned(statement):
            self.values[name] = value
            self.table[name] = f"={target}" if "." in target else "v"

    def read_function(self, function: Function, owner: str) -> None:
        key = owner + function.name
        if key == "__getattr__":
            self.read_getattr(function)
        is_stub = refuses(function.body) or any(map(is_fatal_deprecation, function.decorator_list))
        self.table[key] = "!" if is_stub else "f"
        arguments = [argument.arg for argument in function.args.args + function.args.kwonlyargs]
        self.table |= {f"{key}({name}": "v" for name in arguments if name not in ("self", "cls")}
        if function.args.kwarg:
            self.table[f"{key}(**"] = "v"
        for statement in function.body:
            if isinstance(statement, ast.If) and refuses(statement.body):
                name = tested_argument(statement.test)
                if name in arguments or (name.isidentifier() and function.args.kwarg):
                    self.table[f"{key}({name}"] = "!"
                elif function.name == "__post_init__" and self.table.get(
                    field := name.replace("self.", owner)
                ):
                    self.table[field] = "!"
        for decorator in function.decorator_list:
            self.read_decorator(decorator, key)

    def read_decorator(self, decorator: ast.expr, key: str) -> None:
        """A decorator may accept an argument's old name, or others that the signature lacks."""
        name = dotted(getattr(decorator, "func", decorator))
        if name.endswith("deprecate_kwarg"):
            old = [word.value for word in decorator.keywords if word.arg.startswith("old")] + decorator.args
            for argument in [text for node in old for text in strings(node)][:1]:
                self.table.setdefault(f"{key}({argument}", "v")
        elif re.search(r"validate_\w*args|renamed?_\w*(arg|param)", name):
            self.table[f"{key}(**"] = "v"

    def read_getattr(self, function: Function) -> None:
        for branch in ast.walk(function):
            test = branch.test if isinstance(branch, ast.If) else None
            if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq | ast.In):
                value = {ast.Return: "v", ast.Raise: "!"}.get(type(branch.body[-1]))
                for name in filter(str.isidentifier, strings(test) if value else []):
                    self.table.setdefault(name, value)

    def read_class(self, node: ast.ClassDef) -> None:
        bases = [dotted(base) or "?" for base in node.bases]
        known = [self.absolute(base) for base in bases if base.rpartition(".")[2] not in PLAIN_BASES]
        is_stub = any(map(is_fatal_deprecation, node.decorator_list))
        self.table[node.name] = "!" if is_stub else "c" + ",".join(known)
        self.imports.pop(node.name, None)
        owner = f"{node.name}."
        text = "\n".join(self.lines[node.lineno : node.end_lineno])
        self.table |= {owner + name: "v" for name in INSTANCE_ATTRIBUTE.findall(text)}
        body = list(node.body)
        for statement in body:
            if isinstance(statement, Function):
                self.read_function(statement, owner)
            elif isinstance(statement, ast.Assign | ast.AnnAssign):
                value = "a" if isinstance(statement, ast.AnnAssign) else "v"
                self.table |= {owner + name: value for name in assigned(statement)}
            elif isinstance(statement, ast.ClassDef):
                self.table[owner + statement.name] = "v"
            elif isinstance(statement, ast.If):
                body += statement.body + statement.orelse
