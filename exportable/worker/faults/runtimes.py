"""Tells the runtime's faults from the graph's: its optimiser, its types, and nodes that a provider leaves."""

from __future__ import annotations

import contextlib

import onnx

from ..export.graph import Graph
from ..export.runtime import DoesNotLoad, Runner, run_probes
from ..export.sessions import LEVELS, nodes_by_provider
from ..model.serving import CPU, DEFAULT, Runtime
from ..protocol.verdicts import Fault
from ..system.isolation import Crashed, isolated
from .evidence import Evidence

_BFLOAT16_ADVICE = (
    "The graph is in bfloat16, for which ONNX Runtime has few kernels on the CPU. Export `model.float()` with float32 "
    "inputs and confirm that, or confirm this graph where it will be served: --provider cuda, or --target openvino."
)


def lower_optimization(evidence: Evidence, graph: Graph, failing: list[int]) -> str:
    """Advice, where the graph is right on every probe once ONNX Runtime optimises it less."""
    runtime, levels = evidence.call.runtime, list(LEVELS)
    lower = [runtime._replace(optimization=level) for level in levels[levels.index(runtime.optimization) + 1 :]]
    if not (runtime.is_onnxruntime and lower and _count_right(evidence, graph, lower[-1], failing[:1])):
        return ""
    everything = evidence.reference.accepted(evidence.reference.plans[failing[0]].perturbed)
    for other in lower:
        if count := _count_right(evidence, graph, other, everything):
            return (
                f"The fault is in ONNX Runtime's optimiser. Serve the graph with `graph_optimization_level = "
                f"GraphOptimizationLevel.{LEVELS[other.optimization]}`: that was tried, and it was right on {count} "
                f"inputs. --optimization {other.optimization} confirms it at that level."
            )
    return ""


def right_elsewhere(evidence: Evidence, graph: Graph, failing: list[int]) -> str:
    """Advice, where another runtime or provider gets wrong what ONNX Runtime gets right on the CPU."""
    runtime = evidence.call.runtime
    is_other = runtime.target == "openvino" or runtime.provider != CPU
    if not (is_other and _count_right(evidence, graph, DEFAULT, failing)):
        return ""
    return f"ONNX Runtime is right on the CPU, so this is particular to {runtime.name}."


def bfloat16_advice(evidence: Evidence, graph: Graph, message: str) -> str:
    runtime = evidence.call.runtime
    lacks_kernel = "bfloat16" in message or "NOT_IMPLEMENTED" in message
    is_on_cpu = runtime.is_onnxruntime and runtime.provider == CPU
    has_bfloat16 = onnx.TensorProto.BFLOAT16 in graph.element_types()
    return _BFLOAT16_ADVICE if is_on_cpu and lacks_kernel and has_bfloat16 else ""


def check_provider(evidence: Evidence, graph: Graph) -> None:
    """Says how much of a graph that runs was run by the provider."""
    call, provider = evidence.call, evidence.call.runtime.provider

    def count() -> dict[str, int]:
        example = evidence.reference.record(0)
        with contextlib.suppress(Exception):
            inputs = Runner(call, graph.path, example).named_inputs(example.inputs)
            return nodes_by_provider(graph.path, call.runtime, inputs)
        return {}

    counts: dict[str, int] = {}
    with contextlib.suppress(Crashed):
        counts = isolated(count)
    shares = ", ".join(f"{count} on {name}" for name, count in counts.items())
    if provider not in counts:
        found = f"ran none of the graph's nodes ({shares})" if counts else "was not seen to run any node"
        evidence.add(Fault("untested", f"{provider} {found}, so the probes say nothing about it"))
    elif len(counts) > 1:
        evidence.notes.append(f"ONNX Runtime shared the nodes out: {shares}.")


def _count_right(evidence: Evidence, graph: Graph, runtime: Runtime, numbers: list[int]) -> int:
    """0 where any is wrong."""
    try:
        outcomes = run_probes(evidence.call, graph.path, evidence.reference, numbers, evidence.tolerance, runtime)
    except DoesNotLoad:
        return 0
    kinds = [outcome.kind for outcome in outcomes.values()]
    return kinds.count("right") if set(kinds) <= {"right", "unstable"} else 0
