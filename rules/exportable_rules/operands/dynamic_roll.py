"""`roll` by a size becomes a cut and a join during export."""

from exportable.authoring import Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import dynamic_sizes

rule = Rule("dynamic-roll", Harm.FAILS)
serve(rule, dynamic_sizes.ROLL)
