"""`affine_grid` becomes plain arithmetic during export."""

from exportable.authoring import Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import BY_RULE

rule = Rule("affine-grid", Harm.FAILS)
serve(rule, BY_RULE[rule.name])
