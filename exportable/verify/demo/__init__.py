"""For `init`: writes an export script, its inputs and its config from a run of the project's demo."""

from exportable.verify.demo.drafting import Initialised, initialise

__all__ = ["Initialised", "initialise"]
