"""What a run showed of where Python's numbers come from: constants, sizes or the inputs' values."""

import ast

from exportable.facts.code import Code
from exportable.syntax.nodes import blocks


def reads_only_constants(code: Code, statement: ast.stmt) -> bool:
    """Whether dynamo stopped for want of a value, and no input reaches any tensor that Python reads here."""
    return any(line in code.run.constant_reads for line in _own_lines(statement))


def asked_checks(code: Code, statement: ast.stmt) -> list[str]:
    """Tests, in Python, that held on every probe, and that answer what an operator here asked dynamo."""
    return [test for line, test in code.run.asked_checks if line in _own_lines(statement)]


def may_select(code: Code) -> bool:
    """Whether a size that values decide may be that of a selection, which some input leaves empty."""
    observations = code.session.observations
    return observations is None or observations.may_select


def takes_arrays(code: Code) -> bool:
    """Whether the model is written for NumPy arrays. It was watched with those, and an export gives it tensors."""
    observations = code.session.observations
    return bool(observations and observations.takes_arrays)


def were_all_sizes_probed(code: Code) -> bool:
    """Whether no result of the model changes only at sizes beyond the probes. A fitted term would miss that."""
    observations = code.session.observations
    return bool(observations and not observations.has_unprobed_sizes)


def _own_lines(statement: ast.stmt) -> range:
    """Of a compound statement, those of its header."""
    last = blocks(statement)[0][0].lineno - 1 if blocks(statement) else statement.end_lineno or 0
    return range(statement.lineno, max(last, statement.lineno) + 1)
