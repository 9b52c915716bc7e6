"""The commands and their flags."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from exportable import __version__
from exportable.config.loading import one_of, target_named
from exportable.config.settings import ASSERTS, TARGETS
from exportable.errors import ExportableError

FORMATS = ("full", "concise", "json", "github", "sarif")
OPTIMIZATIONS = ("all", "extended", "basic", "none")

_STATUS = """\
exit status:
  0  nothing is left to do (with a script or model: confirmed)
  1  findings or faults remain, or --diff printed a patch
  2  the tool could not do its job"""

_USAGES = {
    "init": "--run CMD [OPTIONS] [FOLDER]",
    **dict.fromkeys(("check", "fix", "verify"), "[OPTIONS] [PATH ...]"),
    "rule": "[OPTIONS] [NAME]",
}

_EXAMPLES = {
    "": """\
  exportable check .                    report what will not export
  exportable fix . --diff               show the safe fixes
  exportable init --run demo.py         write an export script from a demo
  exportable fix . --script export.py   fix, re-export and confirm""",
    "init": """\
  exportable init --run "demo.py --image cat.jpg"
  exportable init --run "-m tts.speak hello" --call Vocoder.infer
  exportable fix . --verify             the next step""",
    "check": """\
  exportable check .
  exportable check nets/ --target tensorrt-8 --show-hints
  exportable check . --output-format sarif > exportable.sarif""",
    "fix": """\
  exportable fix . --diff
  exportable fix . --script "export.py --ckpt a.pth" --output model.onnx
  exportable fix . --model "nets.unet:UNet(3, 2)" \\
      --input "x:float32[batch=2,3,h=64,w=64]"
  exportable fix - --stdin-filename net.py --line 42 < net.py""",
    "verify": """\
  exportable verify --script export.py
  exportable verify --against HEAD      with the script that the config names
  exportable verify --script export.py --axis height=64:1024:32""",
    "rule": """\
  exportable rule          list the rules
  exportable rule NAME     show one rule's page""",
    "skill": """\
  mkdir -p .claude/skills/exportable
  exportable skill > .claude/skills/exportable/SKILL.md""",
    "server": """\
  exportable server        the command to give your editor""",
}


class _Parser(argparse.ArgumentParser):
    """Raises where argparse would exit, so that a mistyped flag is reported like any other mistake."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise ExportableError(f"{message}\nSee `{self.prog} --help`.")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    top = _Parser(
        prog="exportable",
        description="Rewrite PyTorch source so that it exports to ONNX correctly,\nand confirm it by re-export.",
        epilog=f"examples:\n{_EXAMPLES['']}\n\n{_STATUS}",
    )
    top.add_argument("-V", "--version", action="version", version=f"exportable {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND")
    parsers = {}
    for name, (summary, add_flags) in _COMMANDS.items():
        status = f"\n\n{_STATUS}" if name in ("check", "fix", "verify") else ""
        parser = parsers[name] = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"examples:\n{_EXAMPLES[name]}{status}",
            usage=f"%(prog)s {_USAGES.get(name, '')}".rstrip(),
        )
        parser.set_defaults(command=name, color="auto")
        for add in add_flags:
            add(parser)
    if not arguments or arguments[0].startswith("-"):
        top.parse_args(arguments or ["--help"])
        top.error("a command comes first")
    parser = parsers[one_of(arguments[0], parsers, "command")]
    _reject_unknown_flags(parser, arguments[1:])
    # Before Python 3.12, intermixed parsing forgets a `--`.
    return (parser.parse_args if "--" in arguments else parser.parse_intermixed_args)(arguments[1:])


def _reject_unknown_flags(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    for argument in arguments:
        if argument == "--":
            return
        if argument.startswith("--") and " " not in argument:
            one_of(argument.partition("=")[0], parser._option_string_actions, "flag")


def _choice(group: argparse._ActionsContainer, flag: str, choices: Sequence[str], help: str, **options: Any) -> None:
    kind = flag.removeprefix("--")
    group.add_argument(
        flag, type=lambda name: one_of(name, choices, kind), help=f"{help}: {', '.join(choices)}", **options
    )


def _list(group: argparse._ActionsContainer, flag: str, metavar: str, help: str) -> None:
    group.add_argument(flag, type=_comma_separated, action="extend", metavar=metavar, help=help)


def _comma_separated(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _positive(text: str) -> float:
    try:
        if 0 < (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number, not `{text}`")


def _natural(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not `{text}`")
    return int(text)


def _sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="files or folders (default: .)")
    group = parser.add_argument_group("rules and files")
    targets = f"{', '.join(TARGETS)}, or a minor version such as tensorrt-10.16"
    group.add_argument(
        "--target", type=target_named, metavar="NAME", help=f"the runtime that will load the graph: {targets}"
    )
    _list(group, "--select", "RULES", "use only these rules or families, comma-separated")
    _list(group, "--extend-select", "RULES", "use these too, even if the config ignores them")
    _list(group, "--ignore", "RULES", "leave out these rules or families")
    _list(group, "--exclude", "PATTERNS", "leave out these files and folders, as well as the config's")
    _list(group, "--entry-points", "NAMES", "the models and functions that you export, such as nets.unet:UNet")
    _choice(group, "--asserts", ASSERTS, "what a fix does with a data-dependent assert", metavar="HOW")
    group.add_argument("--isolated", action="store_true", help="read no config file")
    group.add_argument("--no-cache", action="store_true", help="neither read nor write .exportable_cache")


def _unsafe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unsafe-fixes",
        action=argparse.BooleanOptionalAction,
        help="include the fixes that rest on an assumption, without running anything",
    )


def _fixing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--diff", action="store_true", help="change no source; print a patch that `git apply` takes")
    parser.add_argument("--line", type=_natural, metavar="N", help="fix only the finding on this line of one file")
    parser.add_argument(
        "--minimal", action="store_true", default=None, help="with a script, keep only the fixes that the verdict needs"
    )
    parser.add_argument(
        "--fix-script", action="store_true", default=None, help="let the fixes edit the export script too"
    )


def _static(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stdin-filename", type=Path, metavar="NAME", help="with the path -, the file that stdin holds"
    )
    parser.add_argument("--show-hints", action="store_true", help="also list what the source only hints at")
    parser.add_argument("--exit-zero", action="store_true", help="exit with 0 even if findings remain")


def _running(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("confirmation (runs your code)")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--script", metavar="CMD", help="your export script and its arguments, as one string")
    source.add_argument(
        "--model", metavar="SPEC", help='with no script: "nets.unet:UNet(3, 2)", or "net:Tagger().predict"'
    )
    source.add_argument(
        "--verify", action="store_true", help="use the script or model that the config names (the default of `verify`)"
    )
    group.add_argument(
        "--against",
        metavar="REV",
        help="check your own edits: the model at this git revision or folder is the reference",
    )
    group.add_argument(
        "--input",
        action="append",
        metavar="SPEC",
        help='one for each input of --model: "x:float32[batch=2,3,h=64,w=64]", or a constant: "beam=4"',
    )
    _choice(group, "--exporter", ("torchscript", "dynamo"), "with --model, the exporter", metavar="NAME")
    group.add_argument("--opset", type=_natural, metavar="N", help="with --model, the opset (default: torch's)")
    group.add_argument(
        "--axis", action="append", metavar="NAME=MIN:MAX[:STEP]", help="the sizes of a dynamic axis that you will serve"
    )
    group.add_argument(
        "--samples",
        action="append",
        metavar="SOURCE",
        help='real inputs to probe with: a .pt or .npz file, or "tests.data:batches()"',
    )
    group.add_argument("--python", metavar="EXE", help="the interpreter that has your torch (default: the active one)")
    group.add_argument("--provider", metavar="NAME", help="ONNX Runtime's execution provider, such as cuda")
    _choice(group, "--optimization", OPTIMIZATIONS, "ONNX Runtime's level of graph optimisation", metavar="LEVEL")
    group.add_argument("--tolerance", type=_positive, metavar="X", help="relative error allowed (default: 1e-3)")
    group.add_argument("--timeout", type=_positive, metavar="SECONDS", help="limit for one run (default: 1800)")
    group.add_argument("--budget", type=_positive, metavar="SECONDS", help="limit for all runs; keeps the best so far")
    group.add_argument("--output", type=Path, metavar="FILE", help="keep the confirmed graph here")
    group.add_argument(
        "--keep-unconfirmed", action="store_true", default=None, help="with --output, keep any graph, marked as such"
    )


def _init(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="FOLDER", help="where the demo is run (default: .)"
    )
    parser.add_argument(
        "--run", required=True, metavar="CMD", help="a demo, inference script or test, and its arguments, as one string"
    )
    parser.add_argument("--call", metavar="NAME", help="the Class or Class.method to export (default: the outermost)")
    _choice(parser, "--exporter", ("torchscript", "dynamo"), "by default dynamo, where torch has it", metavar="NAME")
    parser.add_argument("--opset", type=_natural, metavar="N", help="the script's opset (default: torch's)")
    parser.add_argument("--python", metavar="EXE", help="the interpreter that has your torch (default: the active one)")
    parser.add_argument("--timeout", type=_positive, metavar="SECONDS", help="give up on a demo that takes longer")
    parser.add_argument("-q", "--quiet", action="store_true", help="no progress")
    _color(parser)
    parser.set_defaults(budget=None)


def _output(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    _choice(group, "--output-format", FORMATS, "what stdout gets", metavar="FORMAT", default="full")
    group.add_argument("-q", "--quiet", action="store_true", help="no progress and no summary")
    _color(group)


def _color(group: argparse._ActionsContainer) -> None:
    _choice(group, "--color", ("auto", "always", "never"), "when to use colour", metavar="WHEN", default="auto")


def _rule(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a rule, or a family to list")
    _choice(
        parser, "--output-format", ("full", "markdown", "json"), "what stdout gets", metavar="FORMAT", default="full"
    )
    _color(parser)


def _server(parser: argparse.ArgumentParser) -> None:
    # Some clients add these flags on their own. The server ends with its stdin, so it need not watch their process.
    parser.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--clientProcessId", help=argparse.SUPPRESS)


_COMMANDS = {
    "init": ("run a demo, and write an export script and its config from what it does", (_init,)),
    "check": ("report what will not export correctly; changes and runs nothing", (_sources, _static, _output)),
    "fix": (
        "apply the safe fixes; with a script, fix and re-export until confirmed",
        (_fixing, _unsafe, _static, _sources, _running, _output),
    ),
    "verify": ("run the export of the source as it is, and judge the graph", (_running, _sources, _output)),
    "rule": ("list the rules, or show one rule's page", (_rule,)),
    "skill": ("print the SKILL.md that teaches a coding assistant to use this tool", ()),
    "server": ("start the language server on stdin and stdout", (_server,)),
}
