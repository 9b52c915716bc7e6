"""Puts every rule's example, and each variation of it, through all the promises that a rewrite makes.

python benchmarks/promises.py [RULE ...]

Plain `fix` is held to all of them. With `--unsafe-fixes`, the rule's own fixes are held to those outside export.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import support
from exportable.engine.registry import rules
from support import pages
from support.promises import broken_promises
from support.variations import variations


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rules", nargs="*", default=list(rules()))
    parser.add_argument("--dynamo", choices=("none", "examples", "all"), default="examples", help="what dynamo exports")
    arguments = parser.parse_args()
    rewritten = broken = 0
    for name in arguments.rules:
        example = pages.example(rules()[name].page)
        for index, each in enumerate(variations(example)):
            slow = arguments.dynamo == "all" or (arguments.dynamo == "examples" and not index)
            safe = support.fixed(each.source, target=example.target)
            assumed = support.fixed(each.source, name, target=example.target, unsafe_fixes=True)
            for after, exporters in {assumed: (), safe: ("torchscript", "dynamo")[: 1 + slow]}.items():
                found = broken_promises(each.source, after, each.inputs, each.axes, exporters, slow, **each.options)
                rewritten, broken = rewritten + (after != each.source), broken + bool(found)
                for promise in found:
                    print(
                        f"{name}, {each.name}, {'safe' if exporters else 'assumed'}: {' '.join(promise.split())}",
                        flush=True,
                    )
    print(f"{rewritten} rewritten models, of which {broken} break a promise")
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())
