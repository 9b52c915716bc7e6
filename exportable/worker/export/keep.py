"""Copies a graph to where the user wants it."""

from __future__ import annotations

import os
import shutil
from typing import Any, BinaryIO, Iterator

from .graph import Graph, is_program, subgraphs

_ALIGNMENT = 65536  # so that a runtime can map each tensor
_CHUNK = 2**24


def keep_graph(source: str, destination: str, mark: str = "") -> None:
    """Weights that lie outside the graph go to one file beside it, `DESTINATION.data`. `mark` says what is wrong."""
    if is_program(source):
        shutil.copyfile(source, destination)
        return
    graph = Graph(source)
    if mark:
        graph.model.doc_string = f"NOT CONFIRMED by exportable: {mark}\n{graph.model.doc_string}".strip()
        graph.model.metadata_props.add(key="exportable.unconfirmed", value=mark)
    for node in graph.nodes:
        node.ClearField("doc_string")  # the source lines, which only this tool asked for
    outside = [tensor for tensor in _tensors(graph) if tensor.external_data]
    written = [destination + ".data"] * bool(outside) + [destination]
    try:
        if outside:
            with open(destination + ".data.partial", "wb") as data:
                for tensor in outside:
                    _move(tensor, os.path.dirname(source), data, os.path.basename(destination) + ".data")
        with open(destination + ".partial", "wb") as file:
            file.write(graph.model.SerializeToString())
        for path in written:
            os.replace(path + ".partial", path)
    finally:
        for path in written:
            if os.path.exists(path + ".partial"):
                os.remove(path + ".partial")


def weight_files(path: str) -> list[str]:
    entries = [entry for tensor in _tensors(Graph(path)) for entry in tensor.external_data if entry.key == "location"]
    return list(dict.fromkeys(os.path.join(os.path.dirname(path), entry.value) for entry in entries))


def _tensors(graph: Graph) -> Iterator[Any]:
    yield from graph.model.graph.initializer
    for node in graph.nodes:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for inner in subgraphs(node):
            yield from inner.initializer


def _move(tensor: Any, folder: str, data: BinaryIO, name: str) -> None:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path, start = os.path.join(folder, entries["location"]), int(entries.get("offset", 0))
    length = int(entries.get("length") or os.path.getsize(path) - start)
    if length >= _ALIGNMENT:
        data.write(bytes(-data.tell() % _ALIGNMENT))
    offset = data.tell()
    with open(path, "rb") as file:
        file.seek(start)
        for done in range(0, length, _CHUNK):
            data.write(file.read(min(_CHUNK, length - done)))
    del tensor.external_data[:]
    for key, value in (("location", name), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
