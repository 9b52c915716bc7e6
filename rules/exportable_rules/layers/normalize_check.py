"""torchvision's `normalize` becomes a subtraction and a division during export."""

from exportable.authoring import DYNAMO, Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import torchvision_calls

rule = Rule("normalize-check", Harm.FAILS, DYNAMO)
serve(rule, torchvision_calls.NORMALIZE)
