"""Trains a small network on the diamonds at the advised rate: `python examples/pytorch_network.py`."""

from itertools import chain, islice, repeat
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import stepsize

torch.manual_seed(0)
table = stepsize.read(Path(__file__).with_name("diamonds.csv.gz"), target="price")
x, y = torch.tensor(table.X).float(), torch.tensor(table.y).float().log()[:, None]
x, y = (x - x.mean(0)) / x.std(0), y - y.mean()
loader = DataLoader(TensorDataset(x, y), batch_size=64, shuffle=True)
model, loss_fn = nn.Sequential(nn.Linear(x.shape[1], 32), nn.Tanh(), nn.Linear(32, 1)), nn.MSELoss()

advice = stepsize.torch.advise(model, loss_fn, loader, steps=1000)
print(advice)

optimizer = advice.optimizer(model)
scheduler = advice.scheduler(optimizer)
for inputs, targets in islice(chain.from_iterable(repeat(loader)), advice.plan.steps):
    optimizer.zero_grad()
    loss_fn(model(inputs), targets).backward()
    optimizer.step()
    scheduler.step()
print(f"final loss {loss_fn(model(x), y).item():.4f}")
