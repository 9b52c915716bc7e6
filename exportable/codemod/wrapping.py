"""Breaks the new lines that are longer than a file's own, as black would."""

import ast
from collections.abc import Iterator

from exportable.codemod.layout import Layout
from exportable.syntax.nodes import blocks
from exportable.syntax.source import Source, Splice


def wrapped(new: Source, old: Layout) -> bytes:
    """The content of `new`. A line that the file already had, however it was indented, stays as it is."""
    known = {line.strip() for line in old.source.lines}
    long = {n for n, line in enumerate(new.lines, 1) if len(line.rstrip()) > old.width and line.strip() not in known}
    splices = []
    for statement in _statements(new.tree) if long else ():
        number = statement.lineno
        header_ends = blocks(statement)[0][0].lineno > number if blocks(statement) else statement.end_lineno == number
        if number in long and header_ends and (text := _broken(new.lines[number - 1].rstrip(), old)):
            long.remove(number)
            start = new.line_starts[number - 1]
            stop = start + len(new.lines[number - 1].rstrip())
            splices.append(Splice(start, stop, text.replace("\n", old.newline(min(number, len(old.source.lines))))))
    content = new.spliced(sorted(splices))
    return content if not splices or ast.dump(Source(new.path, content).tree) == ast.dump(new.tree) else new.data


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    for statement in (statement for block in blocks(node) for statement in block):
        yield statement
        yield from _statements(statement)


def _broken(line: str, layout: Layout) -> str | None:
    """None unless the line is one whole statement, or the whole header of one."""
    import black

    code = line.lstrip()
    indent, is_header = line[: -len(code)], code.partition("#")[0].rstrip().endswith(":")
    continued = "el" if code.startswith("elif ") else ""
    code = code.removeprefix(continued) + "\n    pass" * is_header
    mode = black.Mode(line_length=layout.width - len(indent.expandtabs(4)) - len(continued), string_normalization=False)
    try:
        if len(ast.parse(code).body) != 1:
            return None
        lines = black.format_str(code, mode=mode).splitlines()[: -1 if is_header else None]
    except (SyntaxError, ValueError):
        return None
    depths = [(len(each) - len(each.lstrip())) // 4 for each in lines]
    lines[0] = continued + lines[0]
    return "\n".join(indent + layout.unit * depth + each.lstrip() for depth, each in zip(depths, lines, strict=True))
