"""Where in the text each kind of edit goes."""

from __future__ import annotations

import ast

from exportable.codemod import CannotEdit, parentheses
from exportable.codemod.templates import Renderer
from exportable.codemod.tokens import comments
from exportable.syntax.edits import After, Before, Edit, Template
from exportable.syntax.source import Splice


def splices_of(renderer: Renderer, edit: Edit) -> list[Splice]:
    nodes = renderer.located(edit.target)
    code = renderer.code
    if any(isinstance(holder, ast.JoinedStr) for holder in code.ancestors(nodes[0])):
        raise CannotEdit("it is inside an f-string")
    if isinstance(edit, Before):
        return _before(renderer, code.statement(nodes[0]), edit.template)
    if isinstance(edit, After):
        return _after(renderer, code.statement(nodes[-1]), edit.template)
    if isinstance(nodes[0], ast.expr):
        return [_in_place_of_expression(renderer, nodes[0], edit.template)]
    return _in_place_of_statements(renderer, nodes, edit.template)


def _in_place_of_expression(renderer: Renderer, node: ast.expr, template: Template) -> Splice:
    layout = renderer.layout
    text = renderer.render(template, node, layout.line_indent(node.lineno), is_expression=True)
    first, stop = layout.span(node)
    # A lone generator argument's span includes the call's parentheses.
    is_argument = isinstance(node, ast.GeneratorExp) and layout.span(renderer.code.parent(node))[1] == stop
    shares_parentheses = is_argument and isinstance(renderer.code.parent(node), ast.Call)
    wrap = shares_parentheses or parentheses.needed_in_place_of(renderer.code, node, text)
    return Splice(first, stop, f"({text})" if wrap else text)


def _before(renderer: Renderer, statement: ast.stmt, template: Template) -> list[Splice]:
    layout = renderer.layout
    if renderer.code.is_elif(statement):
        raise CannotEdit("nothing can be put before an `elif`")
    indent = layout.indent(statement)
    text = renderer.render(template, statement, indent) + layout.newline(statement.lineno) + indent
    position = layout.span(statement)[0]
    return [*layout.unfolding(statement), Splice(position, position, text)]


def _after(renderer: Renderer, statement: ast.stmt, template: Template) -> list[Splice]:
    layout = renderer.layout
    last = statement.end_lineno or statement.lineno
    indent = layout.indent(statement)
    text = renderer.render(template, statement, indent)
    text = layout.newline(last) + (text if text[:1] in "\r\n" else indent + text)
    following = renderer.code.after(statement)[:1]
    shares_line = following and not layout.starts_line(following[0])
    position = layout.span(statement)[1] if shares_line else layout.line_end(last)
    return [*layout.unfolding(statement), Splice(position, position, text)]


def _in_place_of_statements(renderer: Renderer, statements: list[ast.stmt], template: Template) -> list[Splice]:
    layout, code = renderer.layout, renderer.code
    head, tail = statements[0], statements[-1]
    first, stop = layout.span(head)[0], layout.span(tail)[1]
    indent = layout.indent(head)
    if code.is_elif(head):
        text = renderer.render(template, head, indent)
        if text.startswith("if ") and _is_one_statement(text, indent):
            return [Splice(first, stop, f"el{text}")]
        inner = renderer.render(template, head, indent + layout.unit) or "pass"
        return [Splice(first, stop, f"else:{layout.newline(head.lineno)}{indent}{layout.unit}{inner}")]
    text = renderer.render(template, head, indent)
    alone = layout.starts_line(head) and not layout.unfolding(tail)
    if not text and (len(statements) == len(code.block(head)) or not alone):
        return [Splice(first, stop, "pass")]
    if not text:
        return [_removal(renderer, head, tail)]
    is_simple = "\n" not in text and "\r" not in text and not text.startswith(("if ", "for ", "with ", "while "))
    unfolding = [] if is_simple else {*layout.unfolding(head), *layout.unfolding(tail)}
    return [*(splice for splice in unfolding if not first < splice.stop <= stop), Splice(first, stop, text)]


def _is_one_statement(text: str, indent: str) -> bool:
    module = ast.parse(f"if 1:\n{indent}{text}" if indent else text)
    body = getattr(module.body[0], "body", []) if indent else module.body
    return len(body) == 1


def _removal(renderer: Renderer, head: ast.stmt, tail: ast.stmt) -> Splice:
    layout = renderer.layout
    source = layout.source
    last = tail.end_lineno or tail.lineno
    first, stop = layout.span(head)[0], layout.span(tail)[1]
    rest = source.text[stop : layout.line_end(last)]
    if rest.strip():
        return Splice(first, stop + len(rest) - len(rest.lstrip()), "")
    return Splice(layout.line_start(head.lineno), source.line_starts[last], "")


def rescued_comments(renderer: Renderer, splices: list[Splice], anchors: list[ast.stmt]) -> list[Splice]:
    """Puts the comments that a fix would drop on lines of their own, above its first statement."""
    layout = renderer.layout
    lost = [comment for splice in splices for comment in comments(layout.source.text[splice.start : splice.stop])]
    for kept in (comment for splice in splices for comment in comments(splice.text)):
        if kept in lost:
            lost.remove(kept)
    if not lost:
        return []
    statement = min(anchors, key=lambda anchor: anchor.lineno)
    while not layout.starts_line(statement):
        earlier = renderer.code.before(statement)
        statement = earlier[-1] if earlier else renderer.code.statement(renderer.code.parent(statement) or statement)
    position = layout.line_start(statement.lineno)
    indent, newline = layout.line_indent(statement.lineno), layout.newline(statement.lineno)
    return [Splice(position, position, "".join(indent + comment + newline for comment in lost))]
