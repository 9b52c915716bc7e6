"""Time from an edit to its diagnostics, as a client of `exportable server` sees it.

python benchmarks/editor_latency.py PROJECT/models/net.py
"""

import argparse
import ast
import asyncio
import statistics
import sys
import time
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

EDITS = 40


async def measure(path: Path) -> None:
    text, uri = path.read_text(encoding="utf-8"), path.as_uri()
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
    client = LanguageClient("benchmark", "1")
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-m", "exportable", "server")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))

    start = time.perf_counter()
    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 0, text)))
    found = (await published.get()).diagnostics
    lines = text.count("\n")
    print(f"{lines} lines, {len(found)} diagnostics, {1000 * (time.perf_counter() - start):.0f} ms after opening")

    forwards = [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef) and n.name == "forward"]
    if not forwards:
        raise SystemExit("the file has no `forward` to edit")
    times = []
    for version in range(1, EDITS + 1):
        # Each edit adds a fault to another `forward`, so the answer shows that the edit was analysed.
        last = forwards[version % len(forwards)].body[-1]
        edited = text.split("\n")
        edited.insert(last.lineno - 1, f"{' ' * last.col_offset}assert torch.isfinite(self.state_{version}).all()")
        change = types.TextDocumentContentChangeWholeDocument("\n".join(edited))
        name = types.VersionedTextDocumentIdentifier(version, uri)
        # The full check starts after half a second without typing. Every other edit arrives while it runs.
        await asyncio.sleep(0.5 + 0.2 * version / EDITS if version % 2 else 0)
        start = time.perf_counter()
        client.text_document_did_change(types.DidChangeTextDocumentParams(name, [change]))
        while (answer := await published.get()).version != version:
            pass
        times.append(1000 * (time.perf_counter() - start))
        if len(answer.diagnostics) <= len(found):
            raise SystemExit(f"the fault at line {last.lineno} was not reported")
    print(f"after an edit: median {statistics.median(times):.0f} ms, slowest of {EDITS} {max(times):.0f} ms")

    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    asyncio.run(measure(parser.parse_args().file.resolve()))
