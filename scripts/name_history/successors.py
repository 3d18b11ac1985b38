"""Finds what took the place of a module, name or argument that went."""

import re
from collections import Counter, defaultdict

from scripts.name_history.changes import Changes, at
from scripts.name_history.wheels import Cache, Release

POINTER = re.compile(
    r"(?:\b[Uu]s(?:e|ing)|favou?r of|renamed(?: to| as)?|replaced (?:by|with)|moved to"
    r"|new(?:_arg)?(?:_name)?=|alternative=)"
    r"(?:[\s`'\"~*]|the\b|f(?=\")|:\w+:)*([A-Za-z_][\w.]*\w)"
)
PUBLIC = re.compile(r"[A-Za-z]\w*(\.(__init__|[a-z]\w*))?(\([a-z]\w*)?")
NOTICE = re.compile(r"deprecat|renamed", re.I)


def successors(cache: Cache, releases: list[Release], changes: Changes) -> dict[str, str]:
    newest = len(releases) - 1
    found = moved_modules(changes, newest)
    for module, table in changes.items():
        sources: dict[int, str] = {}
        for key, values in table.items():
            if not PUBLIC.fullmatch(key) or at(values, newest) not in ("", "!"):
                continue
            last = values[-1][0] - 1 if not values[-1][1] else newest
            if last not in sources:
                sources[last] = "".join(map(cache.source, releases[last].modules.get(module, [])))
            if successor := pointed_to(sources[last], key, table, last):
                found[f"{module}:{key}"] = successor
    return found


def pointed_to(source: str, key: str, table: dict[str, list[tuple[int, str]]], last: int) -> str:
    """Read a key's deprecation notice. It counts if it names a sibling that stayed, or a dotted path."""
    name = re.split(r"[.(]", key)[-1]
    owner = key.removesuffix(name)
    is_definition = "(" not in key and at(table[key], last)[:1] in ("f", "c", "!")
    for notice in notices(source, name, is_definition) if "eprecat" in source or "EPRECAT" in source else []:
        for target in POINTER.findall(notice)[:1]:
            short = target.rpartition(".")[2]
            if short != name and at(table.get(owner + short, []), last + 1) not in ("", "!"):
                return short
            if not owner and re.match(
                r"(ray|torch|vllm|transformers|numpy|huggingface_hub|evaluate)\.", target
            ):
                return target
    return ""


def notices(source: str, name: str, is_definition: bool) -> list[str]:
    found = []
    for mention in re.finditer(rf"{name}\b", source):
        before, after = (
            source[max(mention.start() - 400, 0) : mention.start()],
            source[mention.end() :][:1200],
        )
        if re.match(r"\w", before[-1:]):
            continue
        if is_definition and before.endswith(("def ", "class ")):
            text = (
                before.rpartition("\n\n")[2]
                + re.split(r"\n\s*(?:def |class |@|Args:|Parameters\n)", after)[0]
            )
            found += [text[notice.start() :][:300] for notice in NOTICE.finditer(text)][:1]
        elif re.match(
            r"[`'\"]* ([\w`@.\"]+\s+){0,6}\"?(deprecated|renamed)|\",[^()]*new\w*=|: \W?deprecated",
            after,
            re.I,
        ):
            found.append(after[:300].partition("\n\n")[0])
    return found


def nearest(homes: list[str], module: str) -> list[str]:
    """Keep a name's one home, or its one home with the module's own file name."""
    alike = homes if len(homes) == 1 else [h for h in homes if h.split(".")[-1] == module.split(".")[-1]]
    return alike if len(alike) == 1 else []


def moved_modules(changes: Changes, newest: int) -> dict[str, str]:
    """Match each module that went with the one that now defines most of its classes and functions."""

    def definitions(table: dict[str, list[tuple[int, str]]], release: int) -> set[str]:
        return {key for key in table if key.isidentifier() and at(table[key], release)[:1] in ("c", "f")}

    alive = {module for module, table in changes.items() if at(table[""], newest) not in ("", "!")}
    homes = defaultdict(list)
    for module in sorted(alive):
        for name in definitions(changes[module], newest):
            homes[name].append(module)
    moved = {}
    for module in changes.keys() - alive:
        table = changes[module]
        turns = sorted({since - 1 for values in table.values() for since, _ in values}, reverse=True)
        names = next(filter(None, (definitions(table, release) for release in turns)), set())
        votes = Counter(home for name in sorted(names) for home in nearest(homes[name], module))
        for home, count in votes.most_common(1):
            if count > len(names) / 2:
                moved[module] = home
        # A module that was left behind only to import the new one.
        stars = [
            key[1:] for key, values in table.items() if key[:1] == "*" and values[0][0] > table[""][0][0]
        ]
        if len(stars) == 1 and stars[0] in alive:
            moved[module] = stars[0]
    for package in sorted(changes.keys() - alive - moved.keys(), reverse=True):
        tails = {
            old.removeprefix(package): new for old, new in moved.items() if old.startswith(f"{package}.")
        }
        votes = Counter(new.removesuffix(tail) for tail, new in sorted(tails.items()) if new.endswith(tail))
        for home, count in votes.most_common(1):
            if count > len(tails) / 2 and not package.startswith(f"{home}."):
                moved[package] = home
    return moved
