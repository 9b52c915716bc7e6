"""`max_pool1d` of a dynamic length pools in two dimensions during export."""

from exportable.authoring import DYNAMO, Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import dynamic_sizes

rule = Rule("max-pool1d", Harm.FAILS, DYNAMO)
serve(rule, dynamic_sizes.MAX_POOL1D)
