from hypothesis import given, settings
from hypothesis import strategies as st

from exportable.report.edits import TextEdit, text_edits
from exportable.syntax.source import split_lines

texts = st.lists(st.sampled_from(["a", "b", "é😀", "\f", "\n", "\r\n", "\r"]), max_size=12).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(texts, texts)
def test_edits_give_the_new_text(old, new):
    lines = split_lines(old)
    text = old
    for edit in reversed(text_edits(old, new)):
        start = len("".join(lines[: edit.line - 1])) + edit.column - 1
        end = len("".join(lines[: edit.end_line - 1])) + edit.end_column - 1
        assert "\r\n" not in (old[start - 1 : start + 1], old[end - 1 : end + 1])
        text = text[:start] + edit.content + text[end:]
    assert text == new


def test_edits_leave_out_what_is_the_same():
    assert text_edits("a\nx = f(1)\nb\nc\n", "a\nx = g(1)\nb\nnew\nc\n") == [
        TextEdit(2, 5, 2, 6, "g"),
        TextEdit(4, 1, 4, 1, "new\n"),
    ]
