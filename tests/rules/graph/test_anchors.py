import pytest

from support import findings, fixed_files, model
from support.loops import reported, watched_fix

FUNCTIONS = '''
def base_boxes(size, ratios):
    boxes = np.zeros((len(ratios), 2))
    boxes[:, 0] = np.percentile([size, 2 * size], 30) * ratios
    return boxes


def centres(count, stride):
    """Of each cell."""
    return (np.arange(0, count) + 0.5) * stride


def shifted(shape, stride, boxes):
    xs, ys = np.meshgrid(centres(shape[1], stride), centres(shape[0], stride))
    shifts = np.vstack((xs.ravel(), ys.ravel())).transpose()
    return (boxes.reshape((1, -1, 2)) + shifts.reshape((1, shifts.shape[0], 2)).transpose((1, 0, 2))).reshape((-1, 2))
'''
ANCHORS = [
    "shape = np.array(x.shape[:2]) ; shapes = [(shape + s - 1) // s for s in self.strides]"
    " ; found = np.zeros((0, 2)).astype(np.float32) ; for at, s in enumerate(self.strides):"
    " ;     boxes = base_boxes(4 * s, self.ratios)"
    " ;     found = np.append(found, shifted(shapes[at], s, boxes), axis=0)"
    " ; return torch.from_numpy(found.astype(np.float32)) + x.sum()",
    "levels = [] ; dtype = np.float32 ; for s, r in itertools.product(self.strides, self.ratios):"
    " ;     xs, ys = np.meshgrid(np.arange(s / 4, t, s), np.arange(s / 4, b, s)) ;     xs += 1"
    " ;     levels.append(np.stack([xs - r, ys + r], -1).reshape([-1, 2]))"
    " ; return torch.from_numpy(np.vstack(levels).astype(dtype)).to(x.device) + x.sum()",
    "return torch.from_numpy(centres(t, 0.1)[:, None] * self.ratios) + x.sum()",
    "g = np.concatenate([np.linspace(0, s, b) for s in self.strides]) ; return torch.tensor(g).float() + x.sum()",
]


@pytest.mark.parametrize("body", ANCHORS)
def test_anchors_are_built_in_torch(repo, body):
    after = watched_fix(repo, body, "numpy-round-trip", FUNCTIONS)
    assert FUNCTIONS.split("\n\n\n")[1] in after
    assert "_exporting" not in after


SINUSOIDS = """
def sinusoids(length, width):
    def angle(position, at):
        return position / np.power(10000, 2 * (at // 2) / width)

    def angles(position):
        return [angle(position, at) for at in range(width)]

    table = np.array([angles(position) for position in range(length)])
    table[:, 0::2] = np.sin(table[:, 0::2])
    table[:, 1::2] = np.cos(table[:, 1::2])
    return torch.FloatTensor(table)
"""


def test_a_table_that_is_filled_entry_by_entry(repo):
    watched_fix(repo, "return x + sinusoids(t, 4)", "numpy-round-trip", SINUSOIDS)


GRIDS = "import numpy\n\nSCALE = 2\n\n\ndef ramp(n):\n    return numpy.arange(n)[:, numpy.newaxis] * {}\n"
CALLER = model("return x + torch.from_numpy(ramp(x.shape[0])).float()", above="from grids import ramp")


def test_a_function_in_another_file_is_left_as_it_is():
    files = {"grids.py": GRIDS.format("numpy.pi"), "model.py": CALLER}
    after = fixed_files(files, "numpy-round-trip", unsafe_fixes=True)
    assert after["grids.py"].decode() == files["grids.py"]
    assert "def _ramp_in_torch(n):" in after["model.py"].decode()
    assert "numpy." not in after["model.py"].decode()


def test_a_function_that_needs_its_own_file_gets_advice():
    (finding,) = findings({"grids.py": GRIDS.format("SCALE"), "model.py": CALLER}, "numpy-round-trip")
    assert finding.fix is None
    assert "SCALE" in finding.advice


@pytest.mark.parametrize(
    "body",
    [
        "return torch.from_numpy(np.transpose(np.zeros((b, t, 2))))",
        "return torch.from_numpy(np.concatenate(np.ones((b, t, 2))))",
        "g = np.zeros((t, 2)) ; g[0] = [1, 2] ; return torch.from_numpy(g)",
        "read = lambda: g.astype(int) ; g = np.arange(t) ; return torch.from_numpy(g), read()",
    ],
)
def test_what_torch_may_refuse_is_never_safe(body):
    (finding,) = reported(body, "numpy-round-trip")
    assert not (finding.fix and finding.fix.safe)


def test_a_loop_over_an_array_gets_advice():
    body = "ys = [] ; for i in np.arange(t): ;     ys.append(np.ones(b) * i) ; return torch.from_numpy(np.stack(ys))"
    (finding,) = reported(body, "numpy-round-trip")
    assert finding.fix is None
