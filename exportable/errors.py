"""The one error that reaches a user."""


class ExportableError(Exception):
    """The tool cannot do its job. The message names the cause, and the command exits with status 2."""
