"""Runs the rules over a project and makes their fixes, in memory. It names no rule."""

from exportable.engine.fixing import Applied, Fixed, apply, as_read, check, fix
from exportable.finding import Checked

__all__ = ["Applied", "Checked", "Fixed", "apply", "as_read", "check", "fix"]
