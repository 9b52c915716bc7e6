from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten


def _grown(example: Any, more: "dict[int, dict[int, int]]") -> Any:
    """A copy of an example. `more` gives, by the number of a tensor, how many items each of its axes gains."""
    leaves, layout = tree_flatten(example)
    places = [at for at, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
    for number, gains in more.items():
        tensor = leaves[places[number]].clone()
        for axis, gain in gains.items():
            tensor = torch.cat([tensor] + [tensor.narrow(axis, -1, 1)] * gain, axis)
        leaves[places[number]] = tensor
    return tree_unflatten(leaves, layout)
