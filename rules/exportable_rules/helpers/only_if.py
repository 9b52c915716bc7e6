import contextlib
from typing import Any, Iterator

import torch


@contextlib.contextmanager
def _only_if(owner: Any, *tests: Any) -> Iterator[None]:
    """What the block stores in the owner's attributes counts only where all the tests are true. The graph decides."""
    taken = torch.as_tensor(tests[0]).reshape(()).bool()
    for test in tests[1:]:
        taken = taken & torch.as_tensor(test, device=taken.device).reshape(()).bool()
    tables = [(table, dict(table)) for table in (vars(owner), getattr(owner, "_buffers", {}))]
    yield
    for table, before in tables:
        for name, old in before.items():
            new = table[name]
            if new is not old and (torch.is_tensor(new) or torch.is_tensor(old) or new != old):
                table[name] = torch.where(taken, new, old)
