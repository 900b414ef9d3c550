"""Rewrites the manual's Markdown for Doxygen, whose anchors are global and must be declared."""

import os
import re
from pathlib import Path

README = Path("README.md")


def label_of(page: Path, heading: str = "") -> str:
    if page == README and not heading:
        return "index"
    return re.sub(r"\W", "_", f"{page.with_suffix('')}-{heading}".rstrip("-"))


def anchor_of(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def staged_prose(text: str, page: Path, pages: list[Path]) -> str:
    def heading(match: re.Match[str]) -> str:
        # Without labels, the README's sections stay out of the list of pages.
        if page == README:
            return f"\\mainpage {match[2]}" if match[1] == "#" else match[0][1:]
        if match[1] == "#":
            return f"# {match[2]} {{#{label_of(page)}}}"
        return f"{match[1][1:]} {match[2]} {{#{label_of(page, anchor_of(match[2]))}}}"

    def link(match: re.Match[str]) -> str:
        is_image, words, name, anchor = match.groups()
        target = Path(os.path.normpath(page.parent / name)) if name else page
        if not target.exists():
            raise SystemExit(f"{page}: there is no {target}")
        if is_image:
            return f"![{words}]({target.name})"
        if target not in pages:
            return words
        plain = words.replace("`", "").replace("\n", " ")
        return f'\\ref {label_of(target, anchor or "")} "{plain}"'

    # Doxygen does not see emphasis around code.
    text = re.sub(r"\*\*([^*]+)\*\*", r"<b>\1</b>", text)
    text = re.sub(r"^(#+) (.*)", heading, text, flags=re.MULTILINE)
    return re.sub(r"(!?)\[([^\[\]]+)\]\(([\w./-]*)(?:#([\w-]+))?\)", link, text)


def staged_page(page: Path, pages: list[Path]) -> str:
    if page.suffix == ".cpp":
        return f"# {page.name} {{#{label_of(page)}}}\n\n```cpp\n{page.read_text()}```\n"
    parts = re.split(r"(^```(?s:.*?)^```$)", page.read_text(), flags=re.MULTILINE)
    parts[::2] = [staged_prose(prose, page, pages) for prose in parts[::2]]
    # Doxygen would colour any other language as if it were C++.
    parts[1::2] = [re.sub(r"\A```(?!cpp)\w*", "```unparsed", code) for code in parts[1::2]]
    return "".join(parts)


def stage_pages(target: Path) -> None:
    """Doxygen lists pages by their files' names, so they are numbered as the README lists them."""
    listed = re.findall(r"^\| \[.*\]\(([\w/]+\.md)\)", README.read_text(), re.MULTILINE)
    if unlisted := set(Path("docs").glob("*.md")) - set(map(Path, listed)):
        raise SystemExit(f"README.md does not list {unlisted.pop()}")
    examples = sorted(Path("examples").glob("[0-9]*.cpp"))
    pages = [README, *map(Path, listed), *examples]
    target.mkdir(parents=True)
    for number, page in enumerate(pages):
        (target / f"{number:02}_{page.stem}.md").write_text(staged_page(page, pages))
    index = "".join(f"- \\subpage {label_of(example)}\n" for example in examples)
    (target / "99_examples.md").write_text(f"# Examples {{#example_programs}}\n\n{index}")
