"""`linspace` with a dynamic number of steps becomes a scaled `arange` during export."""

from exportable.authoring import Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import dynamic_sizes

rule = Rule("dynamic-linspace", Harm.FAILS)
serve(rule, dynamic_sizes.LINSPACE)
