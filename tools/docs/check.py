"""Usage: check.py FOLDER. Finds the faults of the API reference in Doxygen's XML there.

Each header, class, function, field, enum and enum value needs a comment. A header's overloads may share one,
and a class's comment serves for its constructors.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element


def text_of(element: Element, *tags: str) -> str:
    return "".join(
        "".join(part.itertext()) for tag in tags for part in element.findall(tag)
    ).strip()


def declarations(compound: Element) -> Iterator[tuple[str, Element]]:
    scope = text_of(compound, "compoundname")
    if compound.get("kind") not in ("namespace", "file"):
        yield scope, compound
    for member in compound.iter("memberdef"):
        name = text_of(member, "name")
        is_special = name.lstrip("~") == scope.split("::")[-1]
        is_inherited = not member.attrib["id"].startswith(compound.attrib["id"])
        is_borrowed = is_inherited and compound.get("kind") in ("class", "struct")
        if member.get("prot") != "private" and not is_special and not is_borrowed:
            yield name if compound.get("kind") == "group" else f"{scope}::{name}", member
            for value in member.iter("enumvalue"):
                yield f"{name}::{text_of(value, 'name')}", value


def faults(folder: Path) -> Iterator[str]:
    comments: dict[tuple[str, str], str] = defaultdict(str)
    for file in folder.glob("*.xml"):
        for compound in ElementTree.parse(file).iter("compounddef"):
            if compound.get("kind") in ("page", "dir", "file") or compound.get("prot") == "private":
                continue
            for name, declaration in declarations(compound):
                place = declaration.find("location")
                header = "" if place is None else place.attrib["file"]
                comments[header, name.removeprefix("spool::")] += text_of(
                    declaration, "briefdescription"
                )
                shown = name + text_of(
                    declaration,
                    "type",
                    "argsstring",
                    "initializer",
                    "templateparamlist",
                    "requiresclause",
                    "briefdescription",
                )
                if re.search(r"\b(detail|kernels|primitives)::", shown):
                    yield f"{header}: {name} shows what is internal"
    if not comments:
        yield f"{folder} has no declarations"
    for (header, name), comment in sorted(comments.items()):
        if not comment:
            yield f"{header}: {name} has no comment"


if found := list(faults(Path(sys.argv[1]))):
    sys.exit("\n".join(found))
