"""Copies a graph with its weights, gives it those that it lacks, and tells whether two graphs are the same."""

from __future__ import annotations

import hashlib
import math
import os
import shutil
from typing import Any, BinaryIO, Iterator

from .graph import Graph, is_program, subgraphs

_ALIGNMENT = 65536  # so that a runtime can map each tensor
_CHUNK = 2**24


def keep_graph(source: str, destination: str, mark: str = "", with_lines: bool = False) -> None:
    """Weights that lie outside the graph go to one file beside it, `DESTINATION.data`. `mark` says what is wrong."""
    if is_program(source):
        shutil.copyfile(source, destination)
        return
    graph = Graph(source)
    if mark:
        graph.model.doc_string = f"NOT CONFIRMED by exportable: {mark}\n{graph.model.doc_string}".strip()
        graph.model.metadata_props.add(key="exportable.unconfirmed", value=mark)
    for node in () if with_lines else graph.nodes:
        node.ClearField("doc_string")  # the source lines, which only this tool asked for
    outside = [tensor for tensor in _tensors(graph) if tensor.external_data]
    written = [destination + ".data", destination] if outside else [destination]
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


def lend_weights(source: str, donor: str, destination: str) -> int:
    """Writes the graph with each weight that it reads and does not hold taken from `donor`. Returns their number.

    If there is none, nothing is written. All three lie in one folder, since weights may be in files beside them.
    """
    graph = Graph(source)
    body = graph.model.graph
    lacking = {name for node in graph.nodes for name in node.input} - graph.producers.keys()
    lacking -= {weight.name for weight in body.initializer}
    lent = [weight for weight in Graph(donor).model.graph.initializer if weight.name in lacking]
    if lent:
        body.initializer.extend(lent)
        inputs = [one for one in body.input if all(one.name != weight.name for weight in lent)]
        del body.input[:]
        body.input.extend(inputs)
        with open(destination, "wb") as file:
            file.write(graph.model.SerializeToString())
    return len(lent)


def digest(path: str) -> str:
    """The same for two ONNX graphs that differ only in their notes on source lines, and in where the weights lie."""
    graph, hashed = Graph(path), hashlib.sha256()
    for tensor in _tensors(graph):
        if tensor.external_data:
            for chunk in _outside_data(tensor, os.path.dirname(path)):
                hashed.update(chunk)
        else:
            hashed.update(tensor.raw_data)
        for name in ("raw_data", "external_data", "data_location"):
            tensor.ClearField(name)
    for part in (graph.model.graph, *graph.nodes):
        for name in ("doc_string", "metadata_props"):
            if hasattr(part, name):
                part.ClearField(name)
    hashed.update(graph.model.SerializeToString(deterministic=True))
    return hashed.hexdigest()


def weight_files(path: str) -> list[str]:
    entries = [entry for tensor in _tensors(Graph(path)) for entry in tensor.external_data if entry.key == "location"]
    return list(dict.fromkeys(os.path.join(os.path.dirname(path), entry.value) for entry in entries))


def _tensors(graph: Graph) -> Iterator[Any]:
    yield from graph.model.graph.initializer
    for node in graph.nodes:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for inner in subgraphs(node):
            yield from inner.initializer


def _outside_data(tensor: Any, folder: str) -> Iterator[bytes]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path, start = os.path.join(folder, entries["location"]), int(entries.get("offset", 0))
    length = int(entries.get("length") or os.path.getsize(path) - start)
    with open(path, "rb") as file:
        file.seek(start)
        for done in range(0, length, _CHUNK):
            yield file.read(min(_CHUNK, length - done))


def _move(tensor: Any, folder: str, data: BinaryIO, name: str) -> None:
    if math.prod(tensor.dims) >= _ALIGNMENT // 4:
        data.write(bytes(-data.tell() % _ALIGNMENT))
    offset = data.tell()
    length = sum(map(data.write, _outside_data(tensor, folder)))
    del tensor.external_data[:]
    for key, value in (("location", name), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
