"""torchvision's centre crop finds its corner with integers during export."""

from exportable.authoring import Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import torchvision_calls

rule = Rule("center-crop", Harm.WRONG)
serve(rule, torchvision_calls.CENTER_CROP)
