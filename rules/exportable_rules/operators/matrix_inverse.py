"""The inverse of a small matrix becomes an unrolled elimination during export."""

from exportable.authoring import Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import BY_RULE

rule = Rule("matrix-inverse", Harm.FAILS)
serve(
    rule,
    BY_RULE[rule.name],
    advice="The fix is for small matrices of a fixed order. Invert this one outside the graph.",
)
