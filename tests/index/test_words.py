"""The search for the words that wake a rule gives what a search for each word would."""

import pytest

from exportable.engine.words import words_in

WORDS = frozenset({"AvgPool1d", "AvgPool2d", "AdaptiveAvgPool2d", "MaxPool2d", "Fold", "import _C", "nn.RMSNorm"})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Pool",
        "a = nn.AdaptiveAvgPool2d(1)",
        "MaxPool2d\nx\r\nAvgPool1d, Pool, AvgPool2d\n",
        "from . import _C\rFold\rMaxPool2d",
        "Avg\nPool2d nn.RMSNorm",
    ],
)
def test_finds_just_the_words_that_are_there(text):
    assert words_in(text.encode(), WORDS) == {word for word in WORDS if word in text}
