"""Fold becomes gathers and sums during export."""

from exportable.authoring import TORCHSCRIPT, Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import BY_RULE

rule = Rule("fold", Harm.FAILS, exporters=TORCHSCRIPT)
serve(rule, BY_RULE[rule.name])
