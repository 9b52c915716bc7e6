"""Unlike an ONNX graph, an exported program keeps what it writes to its buffers."""

from __future__ import annotations

import torch

from ..export.program import ProgramRunner
from ..model.state import Snapshot
from ..probes import compare
from ..system.isolation import Crashed, isolated
from .evidence import Evidence

_MOST_CALLS = 10


def program_keeps_state(evidence: Evidence) -> bool:
    """Whether all the model's state is in buffers, and the program's follow them over a sequence of calls."""
    if not (evidence.call.is_program and evidence.graph):
        return False
    path = evidence.graph.path
    try:
        return isolated(lambda: _follows(evidence, ProgramRunner(evidence.call, path).module))
    except Crashed:
        return False


def _follows(evidence: Evidence, program: torch.nn.Module) -> bool:
    call, snapshot = evidence.call, Snapshot(evidence.call.model)
    at_first = {name: (buffer, buffer.clone()) for name, buffer in call.model.named_buffers()}
    try:
        for number in [0, *evidence.reference.accepted()[:_MOST_CALLS], 0]:
            inputs = evidence.reference.record(number).inputs
            try:
                want = call.run(inputs)[0]
            except Exception:  # the state may be of another size, or full
                break
            got = call.run(inputs, model=program)[0]
            ours, theirs = dict(program.named_buffers()), dict(call.model.named_buffers())
            shared = [name for name in theirs if name in ours]
            got, want = got + [ours[name] for name in shared], want + [theirs[name] for name in shared]
            if compare.difference(got, want).error > evidence.tolerance:
                return False
        for name in at_first.keys() & dict(program.named_buffers()).keys():
            owner, _, attribute = name.rpartition(".")
            buffer, content = at_first[name]
            buffer.data = content
            setattr(call.model.get_submodule(owner), attribute, buffer)
        return not snapshot.changed()
    except Exception:
        return False
    finally:
        snapshot.restore()
