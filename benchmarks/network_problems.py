"""Small networks and the data that they learn."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import problems
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from stepsize import Plan

ROWS = 6000


@cache
def fashion() -> tuple[Tensor, Tensor]:
    """Fashion-MNIST at 14 x 14."""
    x, y = (torch.tensor(part[:ROWS]) for part in problems.fashion_mnist())
    return nn.functional.avg_pool2d(x.view(-1, 1, 28, 28), 2), y.long()


@cache
def digits() -> tuple[Tensor, Tensor]:
    """1,797 images of 8 x 8, which a network can learn by heart."""
    x, y = load_digits(return_X_y=True)
    return torch.tensor(x / 16).float().view(-1, 1, 8, 8), torch.tensor(y)


@cache
def diamonds() -> tuple[Tensor, Tensor]:
    """Standardised columns and log price."""
    rows = torch.randperm(53_940, generator=torch.Generator().manual_seed(0))[:ROWS]
    x, y = (torch.tensor(part)[rows].float() for part in problems.diamonds())
    x, y = ((part - part.mean(0)) / part.std(0) for part in (x, y.log()[:, None]))
    return x, y


def mlp(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten(), nn.Linear(*widths[:2])]
    for inputs, outputs in zip(widths[1:], widths[2:], strict=False):
        layers += [activation(), nn.Linear(inputs, outputs)]
    return nn.Sequential(*layers)


def cnn(side: int, norm: Callable[[int], nn.Module] = nn.BatchNorm2d) -> nn.Module:
    first, second = nn.Conv2d(1, 8, 3, 2, 1), nn.Conv2d(8, 16, 3, 2, 1)
    head = nn.Linear(16 * ((side + 3) // 4) ** 2, 10)
    return nn.Sequential(first, norm(8), nn.ReLU(), second, norm(16), nn.ReLU(), nn.Flatten(), head)


class Transformer(nn.Module):
    """One encoder layer over the four quarters of a 14 x 14 image."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.place = nn.Linear(49, 24), nn.Parameter(0.02 * torch.randn(4, 24))
        self.encode, self.head = (
            nn.TransformerEncoderLayer(24, 2, 48, 0.0, batch_first=True),
            nn.Linear(24, 10),
        )

    def forward(self, images: Tensor) -> Tensor:
        patches = images.view(-1, 2, 7, 2, 7).transpose(2, 3).reshape(-1, 4, 49)
        return self.head(self.encode(self.embed(patches) + self.place).mean(1))


class Recurrent(nn.Module):
    """An LSTM over pairs of rows of a 14 x 14 image."""

    def __init__(self) -> None:
        super().__init__()
        self.read, self.head = nn.LSTM(28, 24, batch_first=True), nn.Linear(24, 10)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.read(images.view(-1, 7, 28))[0][:, -1])


def pooled_cnn() -> nn.Module:
    blocks = [
        nn.Sequential(nn.Conv2d(inputs, outputs, 3), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))
        for inputs, outputs in [(1, 6), (6, 12)]
    ]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(12, 10))


@dataclass(frozen=True)
class Setup:
    """A network, its data, a batch size and a factor on the inputs."""

    name: str
    build: Callable[[], nn.Module]
    data: Callable[[], tuple[Tensor, Tensor]]
    batch: int
    scale: float = 1
    steps: int = 400
    schedule: str = "linear"
    momentum: float = 0.0

    def __str__(self) -> str:
        return f"{self.data.__name__}, {self.name}, batch {self.batch}, inputs x{self.scale:g}"

    def plan(self, lr: float) -> Plan:
        return Plan(lr, self.batch, self.steps, schedule=self.schedule, momentum=self.momentum)

    def tensors(self) -> tuple[Tensor, Tensor]:
        x, y = self.data()
        return x * self.scale, y

    def model(self, seed: int) -> nn.Module:
        torch.manual_seed(seed)
        return self.build()

    def loss_fn(self) -> nn.Module:
        return nn.MSELoss() if self.data()[1].is_floating_point() else nn.CrossEntropyLoss()

    def loader(self, seed: int) -> DataLoader[tuple[Tensor, ...]]:
        order = torch.Generator().manual_seed(seed)
        return DataLoader(TensorDataset(*self.tensors()), self.batch, True, drop_last=True, generator=order)

    def final_loss(self, lr: float, seed: int) -> float:
        """The loss on all rows after training at that rate."""
        (x, y), model, loss_fn = self.tensors(), self.model(seed), self.loss_fn()
        optimizer, epoch = torch.optim.SGD(model.parameters(), momentum=self.momentum), len(x) // self.batch
        for step, rate in enumerate(self.plan(lr).rates().tolist()):
            if step % epoch == 0:
                order = torch.randperm(len(x)).split(self.batch)
            rows = order[step % epoch]
            optimizer.param_groups[0]["lr"] = rate
            optimizer.zero_grad()
            loss_fn(model(x[rows]), y[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            return float(loss_fn(model.eval()(x), y).nan_to_num(torch.inf, torch.inf))


def development() -> Iterator[Setup]:
    """The set-ups on which the method was chosen: five networks on Fashion-MNIST, then harder kinds."""
    networks: dict[str, Callable[[], nn.Module]] = {
        "linear probe": lambda: mlp(196, 10),
        "MLP": lambda: mlp(196, 64, 10),
        "deep MLP": lambda: mlp(196, 48, 48, 48, 10),
        "CNN with BatchNorm": lambda: cnn(14),
        "transformer": Transformer,
    }
    for name, build in networks.items():
        yield from (Setup(name, build, fashion, batch, scale) for batch in (16, 128) for scale in (1, 10))
    for batch in (16, 128):
        yield Setup("tanh MLP", lambda: mlp(196, 48, 48, 10, activation=nn.Tanh), fashion, batch, 1)
        yield Setup("plain CNN", lambda: cnn(8, nn.Identity), digits, batch, 1)
        yield Setup("MLP", lambda: mlp(64, 64, 10), digits, batch, 1)
        yield Setup("linear probe", lambda: mlp(64, 10), digits, batch, 1)
        yield Setup("MLP", lambda: mlp(23, 48, 48, 1), diamonds, batch, 1)


def further() -> Iterator[Setup]:
    """Other networks, plans and scales, on which the method was checked and little changed."""

    def regularised() -> nn.Module:
        return nn.Sequential(nn.LayerNorm(48), nn.GELU(), nn.Dropout(0.2))

    yield Setup("LSTM", Recurrent, fashion, 32)
    yield Setup("pooled CNN with BatchNorm", pooled_cnn, fashion, 32, 255)
    yield Setup(
        "MLP with LayerNorm and dropout", lambda: mlp(196, 48, 48, 10, activation=regularised), fashion, 32
    )
    yield Setup("sigmoid MLP", lambda: mlp(196, 48, 10, activation=nn.Sigmoid), fashion, 64)
    yield Setup("MLP of six layers", lambda: mlp(196, 32, 32, 32, 32, 32, 10), fashion, 32)
    yield Setup("wide MLP", lambda: mlp(196, 256, 10), fashion, 4, 255)
    yield Setup("MLP", lambda: mlp(196, 64, 10), fashion, 256, 0.1)
    yield Setup("CNN with BatchNorm", lambda: cnn(8), digits, 32, 16)
    yield Setup("deep MLP", lambda: mlp(64, 32, 32, 10), digits, 64, 16)
    yield Setup("tanh MLP", lambda: mlp(23, 32, 1, activation=nn.Tanh), diamonds, 32)
    for name, build in [("MLP", lambda: mlp(196, 64, 10)), ("transformer", Transformer)]:
        yield Setup(f"{name} with momentum", build, fashion, 32, momentum=0.9, schedule="cosine")
        yield Setup(f"{name} at a constant rate", build, fashion, 32, schedule="constant")
    yield Setup("MLP for 100 steps", lambda: mlp(196, 64, 10), fashion, 32, steps=100)
    yield Setup("MLP for 4,000 steps", lambda: mlp(196, 64, 10), fashion, 32, steps=4000)
    yield Setup("deep MLP for 4,000 steps", lambda: mlp(196, 48, 48, 48, 10), fashion, 16, steps=4000)
