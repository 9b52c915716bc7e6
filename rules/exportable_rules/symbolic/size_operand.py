"""A size that the dynamo exporter takes only as a constant operand becomes a tensor during export."""

from exportable.authoring import DYNAMO, Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import dynamic_sizes

rule = Rule("size-operand", Harm.FAILS, DYNAMO)
serve(rule, dynamic_sizes.SIZE_OPERAND, watched=True)
