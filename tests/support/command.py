"""What the tests of the command line, the API and the server share."""

from support import model

SAFE = model("assert x.isfinite().all()\nreturn x * 2")
CLEAN = model("return x * 2")
HINTED = model("return x.squeeze(1)")
"""Only a hint, unless the target is TensorRT. Its fix rests on an assumption."""
TWO = model("assert x.isfinite().all()\ny = x.mean(1, keepdim=True)\nreturn y.squeeze(1)")
NEEDS_A_HELPER = model(
    "return deform_conv2d(x, offset, weight)",
    arguments="x, offset, weight",
    above="from torchvision.ops import deform_conv2d",
)
SHARING_A_GUARD = {
    "nets/parts.py": "",
    "nets/a.py": "from . import parts\n" + SAFE,
    "nets/b.py": "from . import parts\n" + SAFE,
}


def lay(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def edited(text, edits):
    """`text` after edits given as (line, column, end_line, end_column, content), counted from 1."""
    lines = text.split("\n")

    def offset(line, column):
        return sum(len(each) + 1 for each in lines[: line - 1]) + column - 1

    for line, column, end_line, end_column, content in sorted(edits, reverse=True):
        text = text[: offset(line, column)] + content + text[offset(end_line, end_column) :]
    return text
