"""Keeps a branch or a loop in the graph, with its body left as the user wrote it.

The statements around it are copied (`region`, `draft`), and small passes lower the copy, one construct each:

| Pass | What it takes away |
| --- | --- |
| `comprehensions` | a comprehension, for a loop that appends |
| `lists` | a list that grows, for a tensor that grows |
| `exits` | `break`, `continue` and an early `return`, for branches and flags |
| `numbers` | `len`, `int`, `item` and the like, which would take a value out of the graph |
| `writes` | a write to a row or to a slice that moves, for one that the exporter can translate |
| `truth` | `and`, `or` and `not` |
| `headers` | `range`, `zip`, `enumerate` and iteration over a tensor, for one counter |
| `branches`, `loops` | the `if`, `for` and `while` themselves, for functions that a helper runs |

`blocks` walks the copy and calls them. An export runs the copy, and all other calls run the original.
"""
