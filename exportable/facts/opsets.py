"""The opset that a fix has to reckon with."""

import re

from exportable.facts.code import Code

_NAMED = re.compile(rb"(?<!symbolic_)(?:opset|OPSET)[^\n\d]{0,40}(\d+)")
_FIRST_SUPPORTED = 7
_OLDEST_DEFAULT = 14  # that of torch 2.0


def oldest_opset(code: Code) -> int:
    """That of the watched export. Without one, the lowest that any file of the project names."""
    if code.opset is not None:
        return code.opset
    texts = [text for text in code.session.project.contents.values() if b"opset" in text or b"OPSET" in text]
    named = [int(number) for text in texts for number in _NAMED.findall(text)]
    return min([_OLDEST_DEFAULT, *(opset for opset in named if opset >= _FIRST_SUPPORTED)])
