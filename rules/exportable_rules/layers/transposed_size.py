"""A transposed convolution with an `output_size` is cut to that size during export."""

from exportable.authoring import Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import dynamic_sizes

rule = Rule("transposed-size", Harm.WRONG)
serve(rule, dynamic_sizes.TRANSPOSED_SIZE)
