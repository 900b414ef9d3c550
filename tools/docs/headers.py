"""Rewrites a public header as its users should read it: without what is internal."""

import re
from dataclasses import dataclass
from pathlib import Path

FOLDERS = {
    "tensor": "Tensors, devices and random numbers",
    "tensor/io": "Files of tensors",
    "autograd": "The tape, derivatives and checks",
    "autograd/ops": "Ops",
    "distributions": "Probability distributions",
    "solvers": "Solvers of equations",
    "nn": "Layers, and what can be done with any module",
    "optim": "Optimizers and schedules",
    "train": "Batches, logs, resuming and MPI",
}
NAMESPACES = {
    "spool": "Tensors, ops and derivatives",
    "spool::distributions": FOLDERS["distributions"],
    "spool::fft": "Fourier transforms",
    "spool::io": FOLDERS["tensor/io"],
    "spool::linalg": "Linear algebra",
    "spool::mpi": "Data-parallel training",
    "spool::nn": FOLDERS["nn"],
    "spool::nn::init": "Initializers",
    "spool::optim": FOLDERS["optim"],
    "spool::solvers": FOLDERS["solvers"],
    "spool::tape": "Looking at the tape",
}
COMMENT = r"(?:^ *///.*\n)*"
# The internal names that a public signature may have: what the reference shows in their place, and
# what that means. check.py refuses any other.
PLACEHOLDERS = {
    "Number": ("AnyNumber", "any integer or floating-point type, or `bool`"),
    "Element": ("ElementType", "`float`, `double`, `std::int64_t` or `bool`"),
    "WeightFunctions": (
        "FunctionsByPath",
        "a `std::map` from a path to a `std::vector` of `nn::Layer`",
    ),
    "Stored": ("StoredAs", "`float`, `double`, `std::int64_t` or `bool`, whichever holds the type"),
    "Literal": ("NumberOrList", "a number, or a braced list of those, or of lists"),
    "CellHandle": ("ParameterOrBuffer", "a `Parameter` or an `nn::Buffer`"),
    "Field": ("AnyField", "a module, Parameter, Buffer or Mode, or a container of those"),
    "Declaring": ("AnyModel", "the same"),
    "WholeModule": ("AnyModule", "the same, except for a lone Parameter or Buffer"),
    "OwningArray": ("AnyArray", "a row-major `xt::xarray` or `xt::xtensor`"),
    "Wrt": ("WrtResult", "what `wrt` returns, which is only for passing to `record`"),
    "NoTangentRule": ("NoRule", "the absence of a tangent rule"),
    "unknown_size": ("unspecified", "a value that no real size has"),
}


@dataclass
class InternalClass:
    """One whose public members users reach through an alias or a derived class."""

    parameters: list[str]
    members: str

    def members_as(self, own_name: str, name: str, arguments: list[str]) -> str:
        renamed = dict(zip(self.parameters, arguments, strict=True)) | {own_name: name}
        return re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), self.members)


def public_headers() -> list[Path]:
    return [header for folder in FOLDERS for header in sorted(Path(folder).glob("*.hpp"))]


def internal_classes(text: str) -> dict[str, InternalClass]:
    found = {}
    pattern = r"^(?:template <([^\n]*)>\n)?(?:class|struct) (\w+) \{\n(.*?)^(?: pr\w+:|\};)"
    for head, name, members in re.findall(pattern, text, re.MULTILINE | re.DOTALL):
        without_signatures = re.sub(r"\(&(\w+)\)\([^)]*\)", r"\1", head)
        found[name] = InternalClass(re.findall(r"(\w+)(?:,|$)", without_signatures), members)
    return found


def without_detail_namespaces(text: str) -> str:
    kept, depth = [], 0
    for line in text.splitlines(keepends=True):
        if depth > 0 or re.match(r"namespace (spool::)?detail \{", line):
            depth += line.count("{") - line.count("}")
        else:
            kept.append(line)
    return "".join(kept)


def with_internal_classes_spelled_out(text: str, classes: dict[str, InternalClass]) -> str:
    def alias(match: re.Match[str]) -> str:
        name, internal, arguments = match.groups()
        members = classes[internal].members_as(internal, name, re.findall(r"\w+", arguments or ""))
        return f"struct {name} {{\n{members}}};"

    def derived(match: re.Match[str]) -> str:
        name, internal = match.groups()
        return f"class {name} {{\n{classes[internal].members_as(internal, name, [])}"

    text = re.sub(r"^using (\w+) = detail::(\w+)(<.*>)?;", alias, text, flags=re.MULTILINE)
    return re.sub(r"class (\w+) : public detail::(\w+) \{\n", derived, text)


def one_field_a_line(text: str) -> str:
    """Doxygen gives the comment of `Parameter weight, bias;` to the first alone."""

    def split(match: re.Match[str]) -> str:
        comment, kind, names = match.groups()
        return "".join(f"{comment}{kind} {name};\n" for name in names.split(", "))

    return re.sub(rf"({COMMENT})^(  [\w:]+) (\w+(?:, \w+)+);\n", split, text, flags=re.MULTILINE)


def with_friends_outside(text: str) -> str:
    """Doxygen loses a friend function of a class that is in a group."""
    friend = re.compile(
        rf"({COMMENT})^  friend ([^;{{(]*\([^;{{]*\))(;| \{{\n(?s:.*?)^  \}})\n", re.MULTILINE
    )

    def moved(match: re.Match[str]) -> str:
        # Those without a comment only grant access.
        found = (f"{comment}{head};\n" for comment, head, _ in friend.findall(match[0]) if comment)
        return friend.sub("", match[0]) + "".join(found)

    return re.sub(r"^(class|struct) .*\{\n(?s:.*?)^\};\n", moved, text, flags=re.MULTILINE)


def group_of(path: Path | str) -> str:
    return "api_" + re.sub(r"\W", "_", str(path).removesuffix(".hpp"))


def staged(header: Path, classes: dict[str, InternalClass]) -> str:
    """With its names in a group of their own, which the comment on its namespace describes."""
    text = header.read_text()
    about = re.search(rf"^({COMMENT})(?<=\S\n)namespace", text, re.MULTILINE)
    description = about[1] if about else ""
    text = without_detail_namespaces(text.replace(description, "", 1))
    text = one_field_a_line(with_internal_classes_spelled_out(text, classes))
    for hidden in (
        rf"{COMMENT}(^ *(template|requires)\b.*\n)*^.* = (delete|default);.*\n(?<!\(\) = default;\n)",
        r"^ */// For spool's own use\.\n(?s:.*?)[;}]\n(?=\n|  ///| pr)",
        r"^ *(SPOOL_FIELDS\(.*\)|using (\w+)(<\w+>)?::\2;|friend (class|struct) .*|#include .*|#pragma .*)\n",
    ):
        text = re.sub(hidden, "", text, flags=re.MULTILINE)
    for internal, (shown, _) in PLACEHOLDERS.items():
        text = re.sub(rf"\b(detail::{internal}|(?<=<){internal}(?= T>))\b", shown, text)
    text = with_friends_outside(text)
    # The only such declarations are of initializers.
    text = re.sub(r"using spool::(\w+);", r"Tensor \1(const Shape& shape, DType dtype);", text)
    text = re.sub(r"^(#define \S+) +\\\n(.*\\\n)*.*", r"\1", text, flags=re.MULTILINE)
    text = re.sub(r"\[\[\w+\]\] ", "", text)

    group = group_of(header)
    opening, closing = f"/** \\addtogroup {group}\n@{{ */\n", "/** @} */\n"
    boundary = r"^(namespace \S+ \{|\}  // namespace .*)\n"
    text = re.sub(boundary, lambda m: closing + m[0] + opening, text, flags=re.MULTILINE)
    return (
        f"/** \\file */\n/** \\defgroup {group} {header.stem}\n"
        f"\\ingroup {group_of(header.parent)}\n\\brief {description.replace('///', '')}\n"
        f"`#include <spool/{header}>` */\n{opening}{text}{closing}"
    )


def stage_headers(target: Path) -> None:
    headers = public_headers()
    sources = [*headers, Path("autograd/parameters/declarations.hpp")]
    classes = internal_classes("".join(source.read_text() for source in sources))
    for header in headers:
        if "namespace" in header.read_text():
            (target / header.parent).mkdir(parents=True, exist_ok=True)
            (target / header).write_text(staged(header, classes))
    groups = (
        f"/** \\defgroup {group_of(name)} {name}\n\\brief {about}. */\n"
        for name, about in FOLDERS.items()
    )
    namespaces = (
        f"/** \\namespace {name}\n\\brief {about}. */\n" for name, about in NAMESPACES.items()
    )
    placeholders = (
        "/** \\defgroup api_placeholders placeholders\n\\brief Names in signatures that you never write.\n\n"
        + "".join(f"- `{shown}`: {meaning}.\n" for shown, meaning in PLACEHOLDERS.values())
        + "*/\n"
    )
    (target / "folders.dox").write_text("".join([*groups, *namespaces, placeholders]))
