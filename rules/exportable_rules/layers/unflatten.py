"""`unflatten` becomes a `view` that lists its sizes during export."""

from exportable.authoring import TORCHSCRIPT, Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import dynamic_sizes

rule = Rule("unflatten", Harm.WRONG, TORCHSCRIPT)
serve(rule, dynamic_sizes.UNFLATTEN)
