"""`batched_nms` becomes one `nms` of shifted boxes during export."""

from exportable.authoring import DYNAMO, Harm, Rule
from exportable_rules.operators.swapping.reports import serve
from exportable_rules.operators.table import torchvision_calls

rule = Rule("batched-nms", Harm.FAILS, DYNAMO)
serve(rule, torchvision_calls.BATCHED_NMS)
