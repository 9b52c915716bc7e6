"""`unfold` with a dynamic axis or window gathers its windows during export."""

from exportable.authoring import Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import dynamic_sizes

rule = Rule("dynamic-unfold", Harm.FAILS)
serve(rule, dynamic_sizes.UNFOLD)
