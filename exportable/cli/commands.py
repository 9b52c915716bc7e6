"""One function for each command. It returns the exit status."""

from __future__ import annotations

from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from exportable import api
from exportable.cli.request import request_from
from exportable.cli.running import INTERRUPTED, Run, running, save_patch
from exportable.cli.streams import Streams
from exportable.config.loading import Options
from exportable.config.targets import newer_release_note
from exportable.engine.registry import rules, selectors
from exportable.errors import ExportableError
from exportable.report import formats, summary
from exportable.report.diff import show_changes
from exportable.report.findings import show_problem
from exportable.report.terminal import Terminal
from exportable.result import Result

if TYPE_CHECKING:
    from exportable.verify import Verification

_STDIN = Path("-")


def init(arguments: Namespace, streams: Streams) -> int:
    from exportable.cli.initialising import show_initialised

    with running(arguments, streams.err) as run:
        result = api.init(
            arguments.run,
            directory=arguments.folder,
            call=arguments.call,
            exporter=arguments.exporter,
            opset=arguments.opset,
            python=arguments.python,
            timeout=arguments.timeout,
            progress=run.progress,
        )
    show_initialised(result, streams.out)
    return 0


def check(arguments: Namespace, streams: Streams) -> int:
    paths, content = _sources(arguments, streams)
    result = api.check(*paths, content=content, **_options(arguments))
    formats.show(result, None, arguments.output_format, streams.out, hints=arguments.show_hints)
    _show_problems(result, arguments, streams.err)
    if not arguments.quiet:
        summary.summarise_check(result, streams.err, hints_listed=arguments.show_hints)
    return _status(result, arguments, done=result.ok)


def fix(arguments: Namespace, streams: Streams) -> int:
    paths, content = _sources(arguments, streams)
    options = _options(arguments)
    request = request_from(arguments, options)
    if request and arguments.exit_zero:
        raise ExportableError("--exit-zero does not go with a script or model, where 0 means confirmed")
    with running(arguments, streams.err) if request else nullcontext(Run()) as run:
        result = api.fix(
            *paths,
            script=request,
            write=not arguments.diff and not request,
            line=arguments.line,
            content=content,
            progress=run.progress,
            **options,
        )
    written = not arguments.diff and not run.interrupted
    if request and written and result.changes:
        from exportable.project import writing

        try:
            writing.write(*result.projects)
        except ExportableError:  # such as a read-only file, which is not worth the whole search
            save_patch(result, streams.err)
            raise
    if result.guided and arguments.output_format != "json":  # There each key has the numbering that the manual gives.
        from exportable.report.numbering import as_on_disk

        result = replace(result, guided=as_on_disk(result.guided, written=written))
    if arguments.diff:
        show_changes(result, streams.out)
    elif content is not None:
        streams.answer(result.changes.get(result.files[0], content) if result.files else content)
    streams.out.flush()
    # Where stdout holds source text or a patch, the report goes beside the summary.
    report = streams.err if arguments.diff or content is not None else streams.out
    listed = report is streams.out or not arguments.quiet
    # Under a patch, the findings that are left would have the line numbers of text that is not on disk.
    if listed and (result.guided or not arguments.diff):
        after = result.guided.after if result.guided else None
        formats.show(result, after, arguments.output_format, report, hints=arguments.show_hints)
    _show_problems(result, arguments, streams.err)
    if not arguments.quiet:
        _summarise_fix(result, arguments, streams.err, written=written, piped=content is not None)
    if run.interrupted:
        if result.changes and not arguments.diff:
            save_patch(result, streams.err)
        return INTERRUPTED
    return _status(result, arguments, done=result.ok and not (arguments.diff and result.changes))


def verify(arguments: Namespace, streams: Streams) -> int:
    options = _options(arguments)
    request = request_from(arguments, options)
    assert request is not None  # this command always asks for a run
    with running(arguments, streams.err) as run:
        verification = api.verify_export(request, *arguments.paths, progress=run.progress, **options)
    formats.show(Result(()), verification, arguments.output_format, streams.out, hints=False)
    if not arguments.quiet:
        _show_verdict(verification, arguments, streams.err)
    return INTERRUPTED if run.interrupted else 0 if verification.confirmed else 1


def rule(arguments: Namespace, streams: Streams) -> int:
    from exportable.report import pages, rule_table

    (name,) = selectors([arguments.name or "ALL"])
    one, form, out = rules().get(name), arguments.output_format, streams.out
    chosen = [each for each in rules().values() if name in ("ALL", each.family)]
    if form == "json":
        formats.show_json(rule_table.rule_data(one) if one else [rule_table.rule_data(each) for each in chosen], out)
    elif one and form == "full" and (out.colored or out.interactive):
        from rich.markdown import Markdown

        out.console.print(Markdown(pages.markdown(one), code_theme="ansi_dark", inline_code_theme="ansi_dark"))
    elif one or form == "markdown":
        out.write((one.page if one else rule_table.markdown_table(chosen)).encode())
    else:
        rule_table.show_table(chosen, out)
    return 0


def skill(arguments: Namespace, streams: Streams) -> int:
    streams.out.write((Path(__file__).parents[1] / "SKILL.md").read_bytes())
    return 0


def server(arguments: Namespace, streams: Streams) -> int:
    from exportable.server.protocol import serve

    return serve()


def _sources(arguments: Namespace, streams: Streams) -> tuple[list[Path], bytes | None]:
    if _STDIN not in arguments.paths:
        if arguments.stdin_filename:
            raise ExportableError("--stdin-filename goes with the path `-`")
        return arguments.paths, None
    if len(arguments.paths) > 1:
        raise ExportableError("the path `-` cannot be given with others")
    return [arguments.stdin_filename or Path("<stdin>.py")], streams.stdin


def _options(arguments: Namespace) -> Options:
    return Options(
        select=arguments.select,
        extend_select=arguments.extend_select,
        ignore=arguments.ignore,
        exclude=arguments.exclude,
        entry_points=arguments.entry_points,
        target=arguments.target,
        asserts=arguments.asserts,
        unsafe_fixes=getattr(arguments, "unsafe_fixes", None),
        cache=False if arguments.no_cache else None,
        isolated=arguments.isolated,
    )


def _show_problems(result: Result, arguments: Namespace, err: Terminal) -> None:
    for problem in result.problems:
        show_problem(problem, err)
    # A run's own report has this note.
    targets = () if result.guided or arguments.quiet else {project.settings.target for project in result.projects}
    for note in filter(None, map(newer_release_note, sorted(targets))):
        err.paragraph(("note: ", "bold"), note, indent=2)
    if not result.files and not arguments.quiet:
        err.paragraph(("warning: ", "bold yellow"), "there is no Python file here that is not excluded", indent=2)


def _summarise_fix(result: Result, arguments: Namespace, err: Terminal, *, written: bool, piped: bool) -> None:
    if result.guided:
        if result.changes:
            summary.summarise_changes(result, err, written=written)
        _show_verdict(result.guided.after, arguments, err)
        return
    summary.summarise_fix(result, err, written=written, hints_listed=arguments.show_hints and written)
    if result.files and not piped:
        from exportable.cli.suggestion import next_step

        advice, commands = next_step(arguments, result.projects[0])
        err.paragraph("", f"Nothing was confirmed, because no export was run. {advice}:")
        for command in commands:
            err.line(("  " + command, "cyan"))


def _show_verdict(verification: Verification, arguments: Namespace, err: Terminal) -> None:
    from exportable.report.verdict import verdict

    if arguments.output_format != "full":  # The full report ends with it.
        err.paragraph("", verdict(verification), "bold green" if verification.confirmed else "bold red")


def _status(result: Result, arguments: Namespace, *, done: bool) -> int:
    return 2 if result.failed else 0 if done or arguments.exit_zero else 1
