"""A pretrained DINOv2 with a new last layer, judged without labels as its images degrade.

Needs ``pip install transformers ".[sklearn,torch]"``. It downloads 88 MB from Hugging Face.
"""

import warnings

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch.nn import functional
from transformers import AutoModelForImageClassification

import unrisk_fast as ur
from unrisk_fast.torch import collect

warnings.simplefilter("ignore", ur.ReliabilityWarning)
torch.manual_seed(0)
digits = load_digits()
images = torch.tensor(digits.images / 16, dtype=torch.float32)[:, None]
images = functional.interpolate(images, 56, mode="bilinear").repeat(1, 3, 1, 1)
y = digits.target
train, valid, later = np.array_split(np.random.default_rng(0).permutation(len(y)), 3)

network = AutoModelForImageClassification.from_pretrained("facebook/dinov2-small", num_labels=10)
embedded = collect(network, images[train].split(100))["features"]
head = LogisticRegression(max_iter=1000).fit(embedded, y[train])
network.classifier.load_state_dict(
    {"weight": torch.tensor(head.coef_), "bias": torch.tensor(head.intercept_)}
)

reference = ur.Reference(y=y[valid], **collect(network, images[valid].split(100)))
x = images[later]
print(f"{'images':10}{'shift':8}{'estimate':22}true   confidence  repaired")
for name, changed in {
    "clean": x,
    "blurred": functional.avg_pool2d(x, 9, 1, 4),
    "faint": 0.4 * x,
    "noisy": x + 0.05 * torch.randn_like(x),
    "moved": x.roll(5, 3),
}.items():
    outputs = collect(network, changed.split(100))
    report = ur.estimate_risk(**outputs, reference=reference)
    scores = outputs["model"], report.predict_proba(**outputs)
    true, repaired = (np.mean(each.argmax(1) == y[later]) for each in scores)
    sure = torch.tensor(outputs["model"]).softmax(1).amax(1).mean()
    print(
        f"{name:10}{report.shift.kind:8}{report.accuracy!s:22}{true:<7.3f}{sure:<12.3f}{repaired:.3f}"
    )
