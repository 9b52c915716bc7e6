"""`# exportable: ignore[rule]` comments."""

import ast
import io
import re
import tokenize
from collections.abc import Iterable

from exportable.syntax.nodes import first_line
from exportable.syntax.source import Source

_DIRECTIVE = re.compile(r"#\s*exportable:\s*ignore(-file)?(?:\s*\[([^\]]*)\])?(?![\w\[-])")
_WHOLE_FILE = 0


class Suppressions:
    """A comment silences its own line; alone on a line, the next line of code; before any code, the file."""

    def __init__(self, source: Source) -> None:
        self._names: dict[int, set[str]] = {}
        if "exportable:" not in source.text:
            return
        body = source.tree.body[1:] if ast.get_docstring(source.tree) is not None else source.tree.body
        code_starts = first_line(body[0]) if body else len(source.lines) + 1
        waiting: set[str] = set()
        for token in tokenize.generate_tokens(io.StringIO(source.text, newline=None).readline):
            line = token.start[0]
            if token.type == tokenize.COMMENT and (match := _DIRECTIVE.search(token.string)):
                names = {"ALL"} if match[2] is None else {name.strip() for name in match[2].split(",")}
                if match[1] or line < code_starts:
                    self._names.setdefault(_WHOLE_FILE, set()).update(names)
                elif token.line.lstrip().startswith("#"):
                    waiting |= names
                else:
                    self._names.setdefault(line, set()).update(names)
            elif waiting and token.string.strip() and token.type != tokenize.COMMENT:
                self._names.setdefault(line, set()).update(waiting)
                waiting = set()

    def silences(self, names: Iterable[str], lines: Iterable[int]) -> bool:
        """Whether a rule or its family is silenced on any of the lines."""
        wanted = {"ALL", *names}
        return bool(self._names) and any(wanted & self._names.get(line, set()) for line in (_WHOLE_FILE, *lines))
