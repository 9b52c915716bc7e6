"""Steps for generated models: what the rules match, and near misses. Each takes a float `x` of rank 4 to another.

`«a|b»` is a choice of spellings or numbers, and `@k` a small number that is the same throughout the step.
"""

# ruff: noqa: E501

MATCHES = [
    "y = x.mean(«1|-3», keepdim=True)\nx = x + «y.squeeze(1)|torch.squeeze(y, dim=-3)|y.squeeze(dim=1)»[:, None]",
    "x = x + x[«:, :1|:, [0]»].squeeze(1).unsqueeze(1)",
    "x = F.avg_pool2d(x.unsqueeze(0).flatten(0, 1), 1).unsqueeze(@k).squeeze(@k)",
    "assert «x.isfinite().all()|not torch.isnan(x).any()|x.shape[2] != 9999|(x.abs() >= 0).all() == True», 'bad'",
    "if x.isnan().any():\n    raise ValueError('NaN')",
    "h, w = x.shape[«2|-2»:]\nif w % @k «!= 0|»:\n    x = F.pad(x, (0, @k - w % @k, 0, 0)«|, value=1.0|, mode='replicate'»)",
    "rest = -x.size(2) % @k\nif rest > 0:\n    x = F.pad(x, (0, 0, rest, 0))\nx = x * 2\nif rest > 0:\n    x = x[:, :, :-rest]",
    "y = x[..., ::@k, ::2]\nif y.shape != x.shape:\n    y = F.interpolate(y, x.shape[2:], mode=«'nearest'|'bilinear'»)\nx = x + y",
    "b, c, h, w = x.shape\nout = x.new_«zeros((b, c, h + @k, w))|full((b, c, h + @k, w), 2.5)»\nout[:, :, «:h|@k:»] = x\nx = out",
    "b, c, h, w = x.shape\nout = torch.zeros(b, c, h, w + 2)\nout[..., 1:«-1|w + 1»] = x\nx = out",
    "volume = x.new_zeros(x.shape[0], 3, *x.shape[2:])\nfor d in range(«2|3»):\n    volume[:, d, :, d:] = x.mean(1)[..., d:]\nx = volume",
    "h = x.shape[2]\nx = x[:, :, : «math.ceil(h / @k)|int(np.ceil(h / @k))|int(h / @k) + 1|round(h * 0.7)|-(-h // @k)»]",
    "h, w = x.shape[2:]\nx = x[..., : «min(h, w)|max(w - @k, 1)|int(math.sqrt(w))»]",
    "x = x / «float(x.shape[0])|len(x)|math.sqrt(x.size(0))|x.data.shape[0]»",
    "h, w = x.shape[2:]\nx = x / «torch.tensor([w, h, 1.0])|torch.FloatTensor([w, h, @k])|x.new_tensor((h, w, h))».view(3, 1, 1)",
    "x = x - F.«avg|max»_pool2d(x, «x.size()[2:]|kernel_size=(x.shape[2], x.shape[3])»)",
    "x = x + F.adaptive_«avg|max»_pool2d(x, «@k|(None, 2)»).mean((2, 3), keepdim=True)",
    "x = torch.roll(x, x.shape[2] // @k, «2|-1»)",
    "if «x.max() > 1|(x > 2).any()|x.mean().item() < 0»:\n    x = «x / 255.0|x.clamp(max=1)|-x»",
    "x = x * 1\n«x[:, 0] += 1|x[..., 1::2] = 0|x[x > 1] = 1|x[:, 1][x[:, 0] > 0] = 3|x[:, :1].copy_(x[:, 2:])»",
    "x = x * 1\nflat = x.«view(-1)|permute(0, 2, 3, 1)|narrow(1, 0, 1)»\nflat «*= 2|+= 1»",
    "h, w = x.shape[2:]\nxs, ys = np.meshgrid(np.arange(w), np.arange(h))\nx = x + torch.from_numpy(«xs|xs + ys»).float()",
    "x = F.local_response_norm(x, @k)",
    "x = x - x[«:, -1:|..., :1|:, :, 0:1, :»]",
    "n = x.shape[3]\nm = n\nm *= @k\nx = x * m / n",
]

NEAR_MISSES = [
    "y = x[:, :, :@k].squeeze(«0|2»)\nx = x + y.dim()",
    "x = x + x[:1, :1].squeeze().sum()",
    "try:\n    assert x.shape[3] % 2 == 0\nexcept AssertionError:\n    x = -x",
    "x = x * 1\nassert x.add_(1).numel()",
    "if x.shape[3] % @k:\n    x = F.pad(x, (0, 1))",
    "if x.shape[2] > @k:\n    x = x[:, :, :@k] * 2",
    "gap = x.shape[3] - 4\nif gap > 0:\n    x = F.pad(x, (gap, 0))",
    "if x.shape[2] != x.shape[3]:\n    x = F.interpolate(x, (x.shape[3], x.shape[3])) + 1",
    "b, c, h, w = x.shape\nout = torch.zeros(b, c, h + 1, w, dtype=torch.«long|float64»)\nout[:, :, 1:] = x\nx = out.float()",
    "b, c, h, w = x.shape\nout = x.new_ones(b, c, h + 2, w)\nalias = out\nout[:, :, 1:-1] = x[:, «:1|:»]\nx = alias",
    "h = x.shape[2]\nx = x + «int((h - 9) / @k)|(h - 9) // @k|round((h - 9) / 2)|math.floor((3 - h) * 0.3)»",
    "rows = [x, x]\nx = x * len(rows)",
    "big = x > 1\nif big.any():\n    x = x - x[big].max()",
    "count = (x > 1).sum()\nif count > 0:\n    x = x / count",
    "x = x * 1\ny = x.transpose(2, 3).reshape(-1)\ny += 1",
    "x = x + F.avg_pool2d(x, x.shape[2:], 1, 0, False, True, 1)",
]
