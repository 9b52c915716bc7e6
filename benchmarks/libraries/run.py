"""Exports each architecture of the frozen list untouched, lets `exportable fix --script` at it, and judges both.

    python benchmarks/libraries/run.py FOLDER [--exporter torchscript] [--part 1/4] [PATTERN ...]

The pattern 'quick/*' gives the quick subset. Each result is a line of results.jsonl in FOLDER, and one that is there is
not made again. report.py sums them up. POSIX only.
"""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxscript  # noqa: F401  (imported once, for every fork)
import results
import torch
import torch._dynamo
from forks import Failed, TimedOut, forked
from judge import Recording, judge, record, swept
from peers import PEERS
from population import Member, members
from repository import Repository, run_script

EXPORTERS = ("torchscript", "dynamo")
MOST_SECONDS = 300
"""Of processor time, for one export."""
BUDGET = 600


def inside(repository: Repository, function: Any) -> Any:
    return forked(lambda: repository.enter() or function(), MOST_SECONDS)


def judged(repository: Repository, member: Member, recording: Recording) -> dict[str, Any]:
    try:
        return forked(partial(judge, repository.graph, member, recording), MOST_SECONDS)._asdict()
    except Failed as error:
        return {"outcome": "wrong", "why": f"ONNX Runtime ends with {error}"}


def exported(repository: Repository, member: Member, recording: Recording, export: Any = run_script) -> dict[str, Any]:
    try:
        inside(repository, export)
    except Failed as error:
        return {"outcome": "timed out" if isinstance(error, TimedOut) else "fails", "why": str(error)}
    return judged(repository, member, recording)


def behaves_as(repository: Repository, member: Member, recording: Recording) -> bool:
    try:
        again = inside(repository, partial(record, member))
    except Failed:
        return False
    pairs = [pair for (_, new), (_, old) in zip(again, recording, strict=True) for pair in zip(new, old, strict=True)]
    return all(new.shape == old.shape and np.allclose(new, old, 1e-5, 1e-6, equal_nan=True) for new, old in pairs)


def fixed(repository: Repository, member: Member, recording: Recording, kept: Path) -> dict[str, Any]:
    flags = ["--script", "export.py", "--python", sys.executable, "--budget", str(BUDGET), "--diff"]
    tool = repository.python("-m", "exportable", "fix", ".", *flags, "--output-format", "json")
    kept.parent.mkdir(parents=True, exist_ok=True)
    kept.with_suffix(".patch").write_bytes(tool.out)
    kept.with_suffix(".log").write_text(tool.err)
    report = report_in(tool.err)
    confirmed = report.get("confirmed", False)
    verdict, seconds = patched(repository, member, recording, tool.out, confirmed)
    added = [line for line in tool.out.split(b"\n") if line[:1] == b"+" and line[:3] != b"+++" and line[1:].strip()]
    return {
        **verdict,
        "confirmed": confirmed,
        "behaves": not tool.out or behaves_as(repository, member, recording),
        "added": len(added),
        "rules": sorted({finding["rule"] for finding in report.get("fixed", ())}),
        "cost": round(tool.seconds / seconds, 2),
    }


def report_in(stderr: str) -> dict[str, Any]:
    """The JSON report, which stands between the progress and the summary. Empty after exit status 2."""
    start = stderr.find("\n{")
    return json.JSONDecoder().raw_decode(stderr, start + 1)[0] if start >= 0 else {}


def patched(
    repository: Repository, member: Member, recording: Recording, patch: bytes, is_confirmed: bool
) -> tuple[dict[str, Any], float]:
    """The verdict on a plain run of the script, and that run's time."""
    wider = inside(repository, partial(swept, member)) if is_confirmed else replace(member, judged=[])
    further = inside(repository, partial(record, wider)) if wider.judged else []
    if patch:
        repository.apply(patch)
    repository.graph.unlink(missing_ok=True)
    script = repository.python("export.py", seconds=MOST_SECONDS)
    if script.status:
        outcome = "timed out" if script.seconds > MOST_SECONDS - 1 else "fails"
        return {"outcome": outcome, "why": script.err.strip().rpartition("\n")[2][:240]}, script.seconds
    both = replace(member, judged=member.judged + wider.judged)
    return judged(repository, both, recording + further), script.seconds


def by_peer(repository: Repository, member: Member, recording: Recording, peer: str) -> dict[str, Any]:
    repository.set_up(member, "dynamo")
    return exported(repository, member, recording, partial(PEERS[peer].export, member))


def measure(member: Member, exporter: str, arguments: argparse.Namespace) -> results.Result | None:
    """Runs the steps of one architecture that have no result yet. None if there were none."""
    result = results.read(arguments.folder, exporter).get(member.name, {})

    def missing_steps() -> list[str]:
        if "before" not in result or arguments.untouched:
            return [] if "before" in result else ["before"]
        if result["before"]["outcome"] == "timed out":  # The tool starts with that very export.
            return []
        is_faulty = result["before"]["outcome"] != "right"
        steps = ["after"] if is_faulty else []
        if arguments.peers and exporter == "dynamo":
            steps += [name for name, peer in PEERS.items() if peer.is_run(member, is_faulty)]
        return [step for step in steps if step not in result]

    if not missing_steps():
        return None
    repository = Repository(arguments.folder / "repositories" / str(arguments.part[0]), member)
    repository.set_up(member, exporter)
    recording = inside(repository, partial(record, member))
    steps = {"before": exported, "after": partial(fixed, kept=arguments.folder / exporter / f"{member.name}.log")}
    while missing := missing_steps():
        step = missing[0]
        result[step] = steps.get(step, partial(by_peer, peer=step))(repository, member, recording)
        results.append(arguments.folder, exporter, member.name, step, result[step])
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda name: Path(name).resolve(), metavar="FOLDER")
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="such as 'monai/*'; default: all")
    parser.add_argument("--exporter", choices=EXPORTERS, help="default: both")
    parser.add_argument("--part", type=lambda text: [int(n) for n in text.split("/")], default=[1, 1], metavar="K/N")
    parser.add_argument("--untouched", action="store_true", help="only export; do not run the tool")
    parser.add_argument("--peers", action="store_true", help="also run other ways to a graph, on dynamo")
    arguments = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    chosen = [member for member in members() if any(fnmatch(member.name, p) for p in arguments.patterns or "*")]
    if not chosen:
        parser.error("no architecture has such a name")
    for exporter in [arguments.exporter] if arguments.exporter else EXPORTERS:
        some = [member for member in chosen if member.on_dynamo or exporter != "dynamo"]
        for member in some[arguments.part[0] - 1 :: arguments.part[1]]:
            if result := measure(member, exporter, arguments):
                print(exporter, member.name, *(step["outcome"] for step in result.values()), sep="\t", flush=True)


if __name__ == "__main__":
    main()
