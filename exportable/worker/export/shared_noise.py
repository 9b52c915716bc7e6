"""Gives a graph the noise that the model drew, in place of what its Random nodes would draw."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..probes.draws import Draw
from .graph import Graph

_KINDS = {
    "RandomNormal": "normal",
    "RandomNormalLike": "normal",
    "RandomUniform": "uniform",
    "RandomUniformLike": "uniform",
    "Multinomial": "choice",
    "Bernoulli": "uniform",
}
_MOST_PAIRINGS = 32
_SAME_ODDS = 1e-3


class OtherNoise(Exception):
    """A node draws from another distribution than the model, or in another shape."""

    def __init__(self, text: str, node: str) -> None:
        super().__init__(text)
        self.node = node


class _Source(NamedTuple):
    """A node of the graph that draws random numbers."""

    output: str
    kind: str
    attributes: dict[str, Any]

    @property
    def fed(self) -> str:
        return f"{self.output}/noise"

    @property
    def asked(self) -> str:
        """The output that shows what the node would have drawn: its shape, or the odds of a choice."""
        return f"{self.output}/asked"


def draws_noise(graph: Graph) -> bool:
    return any(node.op_type in _KINDS for node in graph.nodes)


class SharedNoise:
    """Each node's own mean, scale and bounds are applied to the model's noise, so a wrong one shows in the outputs."""

    def __init__(self, graph: Graph, open_model: Callable[[onnx.ModelProto], Any]) -> None:
        """Raises `ValueError` where a node cannot be fed: in a loop, it would have to differ at each turn."""
        model = onnx.ModelProto()
        model.CopyFrom(graph.model)
        self._outputs = len(model.graph.output)
        has_bernoulli = any(node.op_type == "Bernoulli" for node in graph.nodes)
        coin = _bernoulli_test(open_model) if has_bernoulli else ""
        self._sources = _replace_nodes(model.graph, graph.opset or 0, coin)
        if len(self._sources) < sum(node.op_type in _KINDS for node in graph.nodes):
            raise ValueError("a node inside a branch or a loop draws noise")
        self._session = open_model(model)
        self._pairing: tuple[int, ...] = ()
        self._mirrored = False

    def pair(self, inputs: dict[str, Any], draws: Sequence[Draw], is_right: Callable[[list[Any]], bool]) -> bool:
        """Find the draw for each node. They come in the same order, but a draw that no output needs has no node."""
        choices = [[at for at, draw in enumerate(draws) if draw.kind == one.kind] for one in self._sources]
        mirrorings = [False, True] if any(draw.may_be_mirrored for draw in draws) else [False]
        ways = list(itertools.product(itertools.islice(in_order(choices), _MOST_PAIRINGS), mirrorings))
        fitting = []
        for way in ways if len(ways) > 1 else ():
            self._pairing, self._mirrored = way
            try:
                outputs = self.run(inputs, draws)
            except Exception:
                continue
            if is_right(outputs):
                return True
            fitting.append(way)
        if ways:
            self._pairing, self._mirrored = (fitting or ways)[0]
        return bool(ways)

    def serves(self, draws: Sequence[Draw]) -> bool:
        """False for a call that took a path with other draws than the example's."""
        return all(at < len(draws) and draws[at].kind == one.kind for one, at in zip(self._sources, self._pairing))

    def run(self, inputs: dict[str, Any], draws: Sequence[Draw]) -> list[Any]:
        """Runs the graph with the model's draws in place of its own. Raises `OtherNoise` where they do not fit."""
        pairs = [(source, draws[at]) for source, at in zip(self._sources, self._pairing)]
        noise = {source.fed: self._noise_for(source, draw) for source, draw in pairs}
        results = list(self._session.run(None, {**inputs, **noise}))
        for (source, draw), asked in zip(pairs, results[self._outputs :]):
            _check(source, draw, asked)
        return results[: self._outputs]

    def _noise_for(self, source: _Source, draw: Draw) -> Any:
        given = source.attributes
        if source.kind == "choice":
            noise = draw.result.numpy().reshape(-1, draw.result.shape[-1])
        elif source.kind == "normal":
            noise = given.get("mean", 0.0) + given.get("scale", 1.0) * draw.noise
        else:
            low, high = given.get("low", 0.0), given.get("high", 1.0)
            noise = low + (high - low) * draw.values(self._mirrored)
        return np.array(noise, np.float64, order="C")


def in_order(choices: list[list[int]], after: int = -1) -> Iterator[tuple[int, ...]]:
    """Each way to take one number from every list so that they rise."""
    if not choices:
        yield ()
        return
    for at in choices[0]:
        if at > after:
            ways = in_order(choices[1:], at)
            first = next(ways, None)
            if first is None:  # a later start leaves even less room
                return
            yield from ((at, *rest) for rest in itertools.chain([first], ways))


def _check(source: _Source, draw: Draw, asked: Any) -> None:
    if source.kind != "choice":
        if asked.tolist() != list(draw.result.shape):
            text = f"the graph draws noise of the shape {asked.tolist()}, not {list(draw.result.shape)}"
            raise OtherNoise(text, source.output)
        return
    odds = np.exp(asked - asked.max(-1, keepdims=True))
    odds /= odds.sum(-1, keepdims=True)
    is_alike = odds.size == draw.noise.size and source.attributes.get("sample_size", 1) == draw.result.shape[-1]
    if not is_alike or not np.allclose(odds.ravel(), draw.noise.ravel(), 10 * _SAME_ODDS, _SAME_ODDS / odds.shape[-1]):
        raise OtherNoise("the graph samples with other probabilities than the model", source.output)


def _bernoulli_test(open_model: Callable[[onnx.ModelProto], Any]) -> str:
    """How the runtime compares uniform noise with the chance. ONNX Runtime gives a 1 where the noise is greater."""
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [256])] for name in ("chance", "drawn")]
    body = helper.make_graph([helper.make_node("Bernoulli", ["chance"], ["drawn"])], "coin", ports[0], ports[1])
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 15)], ir_version=8)
    (drawn,) = open_model(model).run(None, {"chance": np.full(256, 0.99, np.float32)})
    return "Less" if drawn.mean() > 0.5 else "Greater"


def _replace_nodes(body: Any, opset: int, bernoulli_test: str) -> list[_Source]:
    """Puts an input in the place of each node that draws."""
    sources, nodes = [], []
    for node in body.node:
        if node.op_type not in _KINDS:
            nodes.append(node)
            continue
        attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        source = _Source(node.output[0], _KINDS[node.op_type], attributes)
        sources.append(source)
        nodes.append(_asking(node, source))
        if node.op_type == "Bernoulli":
            noise, truths = f"{source.fed}/typed", f"{source.fed}/truths"
            nodes.append(helper.make_node("CastLike", [source.fed, node.input[0]], [noise]))
            nodes.append(helper.make_node(bernoulli_test, [noise, node.input[0]], [truths]))
            nodes.append(_typed(truths, node, source, opset))
        else:
            nodes.append(_typed(source.fed, node, source, opset))
        body.input.append(helper.make_tensor_value_info(source.fed, TensorProto.DOUBLE, None))
        body.output.append(onnx.ValueInfoProto(name=source.asked))
    del body.node[:]
    body.node.extend(nodes)
    return sources


def _asking(node: Any, source: _Source) -> Any:
    if node.input:
        return helper.make_node("Identity" if source.kind == "choice" else "Shape", node.input[:1], [source.asked])
    shape = source.attributes.get("shape", [])
    value = helper.make_tensor(source.asked, TensorProto.INT64, [len(shape)], shape)
    return helper.make_node("Constant", [], [source.asked], value=value)


def _typed(value: str, node: Any, source: _Source, opset: int) -> Any:
    """What gives `value` as the node's output, in that one's type."""
    if "dtype" not in source.attributes and node.input and source.kind != "choice" and opset >= 15:
        return helper.make_node("CastLike", [value, node.input[0]], [source.output])
    usual = TensorProto.INT32 if source.kind == "choice" else TensorProto.FLOAT
    return helper.make_node("Cast", [value], [source.output], to=source.attributes.get("dtype", usual))
