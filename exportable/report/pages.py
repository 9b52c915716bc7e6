"""A rule's page for readers who have no source tree around it: an editor's hover, a SARIF viewer, a terminal."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from exportable.authoring.rule import Rule

_RELATIVE_LINK = re.compile(r"\[(?P<label>[^\]\[]+)\]\((?P<page>[\w./-]+\.md)(?:#[\w-]+)?\)")


def markdown(rule: Rule) -> str:
    """The page with each relative link as text, and a last section that says how to get to what it led to."""
    further: dict[str, None] = {}

    def as_text(link: re.Match[str]) -> str:
        page = PurePosixPath(link["page"])
        if "docs" in page.parts:
            further[f"`docs/{page.name}` in exportable's source"] = None
            return link["label"]
        further[f"`exportable rule {page.stem.replace('_', '-')}`"] = None
        return f"`{link['label'].strip('`')}`"

    text = _RELATIVE_LINK.sub(as_text, rule.page)
    if further:
        text += "\n## See also\n\n" + "".join(f"- {place}\n" for place in further)
    return text


def plain_text(rule: Rule) -> str:
    """A rule's page for a reader that shows no Markdown: headings are underlined, and code is indented."""
    lines = []
    in_code = False
    for line in markdown(rule).splitlines():
        if line.startswith("```"):
            in_code = not in_code
        elif in_code:
            lines.append(f"    {line}".rstrip())
        elif line.startswith("#"):
            heading = line.lstrip("# ")
            lines += [heading, "-" * len(heading)]
        else:
            lines.append(line)
    return "\n".join(lines) + "\n"


def description(rule: Rule) -> str:
    """The summary, and the first paragraph on why it matters, as one paragraph of plain text."""
    why = markdown(rule).partition("## Why it matters")[2].strip().partition("\n\n")[0]
    return " ".join(f"{rule.summary} {why}".split())
