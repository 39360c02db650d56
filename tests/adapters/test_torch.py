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
    y = torch.randint(3, (n,))
    direction = torch.randn(3, n, 2)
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

    source, labels = rings(4000, 1)
    target, hidden = rings(4000, 1.3)
    fresh, y = rings(4000, 1.3)
    train(lambda rows: nn.functional.cross_entropy(sum(logits(source[:, rows])), labels[rows]))
    before = (sum(logits(fresh)).argmax(1) == y).float().mean()
    loss = ThreeViewLoss(logits(target))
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
    host = ur.RiskSketch(4, sample_size=500)
    there = ur.RiskSketch(4, sample_size=500)
    moved = []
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
    nn = torch.nn
    x = torch.randn(50, 6)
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


def network_of(forward, *layers):
    return type("Network", (torch.nn.ModuleList,), {"forward": forward})(layers)


def linears(*sizes):
    return [torch.nn.Linear(*size) for size in sizes]


def assert_collects(collected, scores, embedding):
    np.testing.assert_allclose(collected["model"], scores.detach(), atol=1e-6)
    np.testing.assert_allclose(collected["features"], embedding.detach(), atol=1e-6)


@pytest.mark.parametrize("link", [lambda x: x, lambda x: x.log_softmax(1)])
def test_a_head_that_runs_on_every_token_gives_the_token_that_is_used(link):
    x = torch.randn(40, 8, 6)
    last = torch.randint(8, (40,))

    def forward(self, x, last):
        return {"loss": x.sum(), "logits": link(self[0](x)[torch.arange(len(x)), last])}

    network = network_of(forward, *linears((6, 3)))
    batches = [{"x": part, "last": end} for part, end in zip(x.split(16), last.split(16))]
    used = x[torch.arange(40), last]
    assert_collects(collect(network, batches), network[0](used), used)


def test_tokens_are_averaged_if_the_network_does_so_and_other_pooling_is_refused():
    x = torch.randn(40, 8, 6)
    mean = network_of(lambda self, x: self[0](x).mean(1), *linears((6, 3)))
    assert_collects(collect(mean, [x]), mean(x), x.mean(1))
    with pytest.raises(ur.InputError, match="layer="):
        collect(network_of(lambda self, x: self[0](x).amax(1), *linears((6, 3))), [x])
    with pytest.raises(ur.InputError, match=r"one row of scores.*\(40, 8, 3\)"):
        collect(mean[0], [x])


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: self[0](x) + 2 * self[2](self[1](x)),
        lambda self, x: self[0](x).div_(3),
        lambda self, x: self[0](x) + torch.tensor([2.0, 0, -1]),
        lambda self, x: (self[0](x), self[1](x))[0],
    ],
    ids=["adapter", "temperature", "prior", "a second head"],
)
def test_the_scores_are_the_networks_own_whatever_follows_its_head(forward):
    x = torch.randn(40, 6)
    network = network_of(forward, *linears((6, 3), (6, 4), (4, 3)))
    assert_collects(collect(network, x.split(16)), network(x), x)


def test_an_activation_in_place_is_no_adapter():
    x = torch.randn(40, 6)
    network = network_of(lambda self, x: self[1](self[0](x).relu_()) / 2, *linears((6, 4), (4, 3)))
    assert_collects(collect(network, [x]), network(x), network[0](x).relu())


def test_one_squeezed_score_is_collected_even_from_a_batch_of_one_row():
    x = torch.randn(17, 6)
    network = network_of(lambda self, x: self[0](x).squeeze().sigmoid(), *linears((6, 1)))
    assert_collects(collect(network, x.split(16)), network[0](x), x)


def test_of_several_outputs_the_named_layer_gives_the_scores():
    x = torch.randn(40, 6)
    network = network_of(lambda self, x: (self[0](x), self[1](x)), *linears((6, 3), (6, 3)))
    with pytest.raises(ur.InputError, match=r"2 tensors.*layer="):
        collect(network, [x])
    assert_collects(collect(network, [x], layer=network[1]), network[1](x), x)


def test_no_item_of_a_batch_that_the_network_could_use_is_dropped():
    x = torch.randn(40, 6)
    y = torch.randint(3, (40,))
    mask = torch.ones(40, 6)
    lengths = torch.randint(4, 7, (40,))
    network = network_of(lambda self, x, mask=1: self[0](x * mask), *linears((6, 3)))
    for batch in (x, mask, y), (x, mask), (x, lengths):
        with pytest.raises(ur.InputError, match="mapping"):
            collect(network, [batch])
    assert_collects(collect(network, [(x, y)]), network(x), x)
    assert_collects(collect(network, [({"x": x, "mask": 2}, y)]), network(x, 2), 2 * x)
    assert_collects(collect(network[0], [(x, y, lengths)]), network(x), x)


def test_modes_are_restored_through_train_even_after_an_error():
    class Merging(torch.nn.Linear):
        is_merged = False

        def train(self, mode=True):
            self.is_merged = not mode
            return super().train(mode)

    network = torch.nn.Sequential(Merging(6, 4), Merging(4, 3).eval())
    with pytest.raises(RuntimeError):
        collect(network, [torch.randn(9, 6), torch.randn(9, 5)])
    assert [(each.training, each.is_merged) for each in network] == [(True, False), (False, True)]
