"""An operator that an exporter lacks, or mistranslates, becomes plain operators during export."""

from exportable.authoring import Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import BY_RULE

rule = Rule("unsupported-operator", Harm.FAILS)
serve(rule, BY_RULE[rule.name])
