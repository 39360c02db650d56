import numpy as np
import pytest
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast._core import arrays
from unrisk_fast._summarise import device

torch = pytest.importorskip("torch")

from unrisk_fast.torch import ThreeViewLoss, collect  # noqa: E402


def rings(n, grow):
    """Each view is a point on its class's ring, which no linear model can read."""
    y, direction = torch.randint(3, (n,)), torch.randn(3, n, 2)
    radius = grow * (1 + y) + 0.35 * torch.randn(3, n)
    return radius[..., None] * direction / direction.norm(dim=2, keepdim=True), y


def test_a_network_recovers_from_a_shift_without_labels():
    torch.manual_seed(0)
    nn = torch.nn
    branches = nn.ModuleList(
        nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 3)) for _ in range(3)
    )

    def logits(x):
        return [branch(view) for branch, view in zip(branches, x)]

    def train(loss):
        optimiser = torch.optim.Adam(branches.parameters(), 0.02)
        for _ in range(300):
            optimiser.zero_grad()
            loss(torch.randint(4000, (512,))).backward()
            optimiser.step()

    (source, labels), (target, hidden), (fresh, y) = (
        rings(4000, 1),
        rings(4000, 1.3),
        rings(4000, 1.3),
    )
    train(lambda rows: nn.functional.cross_entropy(sum(logits(source[:, rows])), labels[rows]))
    before, loss = (sum(logits(fresh)).argmax(1) == y).float().mean(), ThreeViewLoss(logits(target))
    true = nn.functional.cross_entropy(sum(logits(target)), hidden)
    assert loss(logits(target)).item() == pytest.approx(true.item(), rel=0.05)
    train(lambda rows: loss(logits(target[:, rows]), rows))
    assert before < 0.8 and (sum(logits(fresh)).argmax(1) == y).float().mean() > 0.97
    with pytest.raises(ur.InputError, match="shape"):
        loss(logits(target[:, :9]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("probabilities", [False, True])
def test_tensors_are_summed_where_they_are(monkeypatch, dtype, probabilities):
    views = [torch.tensor(v, requires_grad=True) for v in problem(4, 20_000)[0]]
    views = {
        n: (v.softmax(1) if probabilities else v).to(getattr(torch, dtype))
        for n, v in zip("abc", views)
    }
    host, there, moved = ur.RiskSketch(4, sample_size=500), ur.RiskSketch(4, sample_size=500), []
    host.update(views)
    monkeypatch.setattr(device, "library", lambda array: torch)
    on_host = arrays.on_host
    monkeypatch.setattr(
        arrays, "on_host", lambda x: moved.append(len(x) * torch.is_tensor(x)) or on_host(x)
    )
    there.update(views)
    assert sum(moved) <= 3 * (1000 + 501)
    for ours, theirs in zip(*(vars(x._snapshot().moments).values() for x in (there, host))):
        np.testing.assert_allclose(ours, theirs, atol=0.02)
    assert np.array_equal(there._snapshot().sample.scores, host._snapshot().sample.scores)

    views["b"] = views["b"].detach().clone()
    views["b"][12_345, 2] = torch.nan
    with pytest.raises(ur.InputError, match="view 'b', row 12345, column 2"):
        there.update(dict(reversed(views.items())))
    assert there.n_rows == 20_000


def test_collect_gives_what_the_last_layer_reads_and_says():
    nn, x = torch.nn, torch.randn(50, 6)
    network = nn.Sequential(
        nn.Linear(6, 8), nn.ReLU(), nn.Dropout(0.5), nn.Linear(8, 3), nn.Softmax(1)
    )
    collected = collect(
        network, torch.utils.data.DataLoader(list(zip(x, range(50))), batch_size=16)
    )
    assert network.training and network[2].training and not network[3]._forward_hooks
    hidden = network[:2](x)
    np.testing.assert_allclose(collected["features"], hidden.detach(), atol=1e-6)
    np.testing.assert_allclose(collected["model"], network[3](hidden).detach(), atol=1e-6)
    assert collect(network, [{"input": x}], layer=network[0])["features"].shape == (50, 6)
    with pytest.raises(ur.InputError, match="no batch"):
        collect(network, [])
