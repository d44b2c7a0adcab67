"""Networks that are trained with AdamW and judged by their held-out loss, in a loop of their own."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice, repeat
from typing import Any

import network_problems as small
import pandas as pd
import problems
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, cross_entropy, mse_loss
from torch.utils.data import DataLoader

from stepsize import Plan

Rows = tuple[Tensor, Tensor] | dict[str, Tensor]
MINILM, GPT2, RESNET = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilgpt2",
    "microsoft/resnet-18",
)


def take(rows: Rows, which: Any) -> Rows:
    if isinstance(rows, dict):
        return {name: part[which] for name, part in rows.items()}
    return rows[0][which], rows[1][which]


def shuffled(*parts: Tensor) -> tuple[Tensor, Tensor]:
    order = torch.randperm(len(parts[0]), generator=torch.Generator().manual_seed(0))
    return parts[0][order], parts[1][order]


@cache
def fashion(pooling: int = 2) -> tuple[Tensor, Tensor]:
    x, y = map(torch.tensor, problems.fashion_mnist())
    return avg_pool2d(x.view(-1, 1, 28, 28), pooling), y.long()


def fashion_itself() -> Rows:
    return fashion()[0], fashion()[0].flatten(1)


def fashion_for_resnet() -> Rows:
    x, y = take(fashion(1), slice(12_000))
    return {"pixel_values": (x.expand(-1, 3, -1, -1) - 0.29) / 0.35, "labels": y}


def digits() -> Rows:
    return shuffled(*small.digits())


@cache
def diamonds(target: str = "price") -> Rows:
    """Standardised columns, with the log price or with the cut as five classes."""
    frame = pd.read_csv(problems.DIAMONDS)
    y = frame.pop(target)
    x = torch.tensor(pd.get_dummies(frame).to_numpy("f4"))
    x = ((x - x.mean(0)) / x.std(0)).clamp(-6, 6)
    if target == "cut":
        return shuffled(x, torch.tensor(y.factorize()[0]))
    return shuffled(x, torch.tensor(y.to_numpy("f4")).log()[:, None] - 7.8)


@cache
def texts(source: str) -> tuple[list[str], Tensor]:
    frame = problems.reviews(source).sample(frac=1, random_state=0)
    return frame["text"].tolist(), torch.tensor(frame["label"].to_numpy())


def numbered(tokens: list[Any], size: int) -> dict[Any, int]:
    """The commonest tokens from 1 on; 0 stands for all others."""
    return {token: place + 1 for place, (token, _) in enumerate(Counter(tokens).most_common(size - 1))}


@cache
def next_tokens(by_word: bool, size: int, length: int) -> Rows:
    text = " ".join(texts("imdb")[0][:4000]).lower()
    tokens = text.split() if by_word else list(text[:3_000_000])
    numbers = numbered(tokens, size)
    ids = torch.tensor([numbers.get(token, 0) for token in tokens]).unfold(0, length + 1, length)
    return shuffled(ids[:, :-1], ids[:, 1:])


@cache
def bags(source: str, length: int) -> Rows:
    words = [text.lower().split()[-length:] for text in texts(source)[0]]
    numbers = numbered(list(chain(*words)), 4000)
    ids = [[numbers.get(word, 0) for word in text] + [0] * (length - len(text)) for text in words]
    return torch.tensor(ids), texts(source)[1]


@cache
def for_minilm(source: str) -> Rows:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM, truncation_side="left")
    words, labels = texts(source)
    found = tokenizer(words[:6000], padding=True, truncation=True, max_length=16, return_tensors="pt")
    return dict(found) | {"labels": labels[:6000]}


@cache
def gpt2_tokens(source: str) -> tuple[list[int], Tensor]:
    """The 1,000 commonest of GPT-2's tokens, and the text in those alone."""
    from transformers import AutoTokenizer

    tokens = list(
        chain(*AutoTokenizer.from_pretrained(GPT2)(texts(source)[0][:3000], verbose=False).input_ids)
    )
    numbers = numbered(tokens, 1000)
    return [50256, *numbers], torch.tensor([numbers.get(token, 0) for token in tokens])


def for_gpt2(source: str) -> Rows:
    ids = gpt2_tokens(source)[1].unfold(0, 24, 24)
    return dict(zip(["input_ids", "labels"], shuffled(ids, ids), strict=True))


@cache
def pretrained(kind: str, name: str, **changes: Any) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return getattr(transformers, kind).from_pretrained(name, **changes)


def minilm() -> nn.Module:
    """The last two layers train, under a new head."""
    model = copy.deepcopy(pretrained("AutoModelForSequenceClassification", MINILM))
    nn.ModuleList([model.bert.embeddings, *model.bert.encoder.layer[:4]]).requires_grad_(False)
    nn.init.normal_(model.classifier.weight, std=0.02)
    return model


def gpt2(source: str) -> nn.Module:
    """The first layer, on a smaller vocabulary."""
    model = copy.deepcopy(pretrained("AutoModelForCausalLM", GPT2, n_layer=1))
    kept = model.transformer.wte.weight[gpt2_tokens(source)[0]].detach()
    model.resize_token_embeddings(len(kept)).weight.data.copy_(kept)
    return model


def resnet(stages: int) -> nn.Module:
    """The first stages under a new head."""
    model = copy.deepcopy(pretrained("AutoModelForImageClassification", RESNET))
    del model.resnet.encoder.stages[stages:]
    model.classifier[1], model.config.num_labels = nn.Linear(32 << stages, 10), 10
    return model


class LanguageModel(nn.Module):
    """A causal transformer of so many layers, or an LSTM for none."""

    def __init__(self, size: int, width: int, layers: int, norm_first: bool = True) -> None:
        super().__init__()
        self.embed, self.place = nn.Embedding(size, width), nn.Parameter(0.02 * torch.randn(32, width))
        layer = partial(nn.TransformerEncoderLayer, batch_first=True, norm_first=norm_first)
        self.layers = nn.ModuleList(layer(width, 2, 2 * width, 0.0) for _ in range(layers))
        self.read = None if layers else nn.LSTM(width, width, batch_first=True)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, size))

    def forward(self, ids: Tensor) -> Tensor:
        states = self.embed(ids) + self.place[: ids.shape[1]]
        mask = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
        for layer in self.layers:
            states = layer(states, mask, is_causal=True)
        return self.head(self.read(states)[0] if self.read else states)


def token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return cross_entropy(logits.flatten(0, 1), targets.flatten())


@dataclass(frozen=True)
class Setup:
    """A network, its first `rows` to train on and the `held_out` ones after them, and a run."""

    name: str
    build: Callable[[], nn.Module]
    data: Callable[[], Rows]
    rows: int
    batch: int
    steps: int
    loss_fn: Callable[[Tensor, Tensor], Tensor] | None = cross_entropy
    schedule: str = "linear"
    warmup: int = 0
    weight_decay: float = 0.01
    clip: float | None = None
    held_out: int = 4000

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("steps", "schedule", "warmup", "weight_decay", "clip")}

    def model(self, seed: int) -> nn.Module:
        self.data()
        self.build()  # Loads what is cached, which may draw random numbers.
        torch.manual_seed(seed)
        return self.build().train()

    def loader(self) -> DataLoader[Any]:
        return DataLoader(range(self.rows), self.batch, True, collate_fn=partial(take, self.data()))

    def validation(self) -> DataLoader[Any]:
        rows = range(self.rows, self.rows + self.held_out)
        return DataLoader(rows, 2 * self.batch, collate_fn=partial(take, self.data()))

    def loss(self, model: nn.Module, batch: Any) -> Tensor:
        return self.loss_fn(model(batch[0]), batch[1]) if self.loss_fn else model(**batch).loss

    def adamw(self, model: nn.Module, lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(model.parameters(), lr, weight_decay=self.weight_decay, fused=True)

    def train(self, model: nn.Module, optimizer: torch.optim.Optimizer, scheduled: bool = True) -> None:
        for _ in self.losses(model, optimizer, scheduled):
            pass

    def losses(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, scheduled: bool = True
    ) -> Iterator[Tensor]:
        """Trains, and gives each step's loss."""
        factors = Plan(1.0, steps=self.steps, schedule=self.schedule, warmup=self.warmup).rates().tolist()
        group = optimizer.param_groups[0]
        lr, batches = group["lr"], chain.from_iterable(repeat(self.loader()))
        for factor, batch in zip(factors, islice(batches, self.steps), strict=True):
            group["lr"] = lr * factor if scheduled else lr
            optimizer.zero_grad()
            loss = self.loss(model, batch)
            loss.backward()
            if self.clip:
                nn.utils.clip_grad_norm_(model.parameters(), self.clip)
            optimizer.step()
            yield loss.detach()

    @torch.no_grad()
    def held_out_loss(self, model: nn.Module) -> float:
        loss = self.loss(model.eval(), take(self.data(), slice(self.rows, self.rows + self.held_out)))
        return float(loss.nan_to_num(torch.inf, torch.inf))


def language(
    name: str, by_word: bool, width: int, layers: int, steps: int, post: bool = False, **rest: Any
) -> Setup:
    size = 500 if by_word else 48
    build, data = (
        partial(LanguageModel, size, width, layers, not post),
        partial(next_tokens, by_word, size, 16),
    )
    return Setup(name, build, data, 50_000, 12, steps, token_loss, held_out=1500, **{"clip": 1.0} | rest)


def bag(width: int) -> nn.Module:
    return nn.Sequential(nn.EmbeddingBag(4000, width), nn.Linear(width, 2))


def regularised(width: int) -> Callable[[], nn.Module]:
    return lambda: nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Dropout(0.1))


mlp, tuning = small.mlp, {"loss_fn": None, "clip": 1.0}
TOMATOES = "rotten_tomatoes"


def development() -> Iterator[Setup]:
    """The set-ups on which the method was chosen."""
    yield Setup("MLP, Fashion", lambda: mlp(196, 128, 10), fashion, 50_000, 64, 2000)
    yield Setup("MLP, Fashion, short", lambda: mlp(196, 128, 10), fashion, 50_000, 64, 200)
    yield Setup("MLP, Fashion, long", lambda: mlp(196, 64, 10), fashion, 50_000, 32, 6000, schedule="cosine")
    yield Setup("deep MLP, Fashion, 40 epochs", lambda: mlp(196, 96, 96, 10), fashion, 4800, 64, 3000)
    yield Setup(
        "MLP, Fashion, constant", lambda: mlp(196, 64, 10), fashion, 50_000, 64, 2000, schedule="constant"
    )
    yield Setup("MLP, digits", lambda: mlp(64, 64, 10), digits, 1280, 32, 500, held_out=512)
    yield Setup("MLP, diamonds' price", lambda: mlp(26, 48, 48, 1), diamonds, 40_000, 64, 3000, mse_loss)
    yield Setup("autoencoder", lambda: mlp(196, 64, 16, 64, 196), fashion_itself, 50_000, 32, 2000, mse_loss)
    yield Setup("CNN, Fashion", lambda: small.cnn(14), fashion, 20_000, 32, 1000)
    yield Setup("patch transformer, Fashion", small.Transformer, fashion, 50_000, 32, 2000, warmup=100)
    yield Setup("bag of words, IMDB", lambda: bag(16), partial(bags, "imdb", 100), 16_000, 32, 1500)
    yield language("transformer on letters", False, 32, 2, 2000, warmup=100, schedule="cosine:0.1")
    yield language("LSTM on letters", False, 48, 0, 1000)
    yield Setup(
        "MiniLM, Tomatoes",
        minilm,
        partial(for_minilm, TOMATOES),
        4800,
        8,
        150,
        **tuning,
        warmup=10,
        held_out=600,
    )
    yield Setup(
        "distilgpt2, IMDB",
        lambda: gpt2("imdb"),
        partial(for_gpt2, "imdb"),
        3000,
        2,
        100,
        **tuning,
        held_out=96,
    )
    yield Setup(
        "resnet18, Fashion", lambda: resnet(2), fashion_for_resnet, 8000, 16, 200, None, held_out=1500
    )


def put_aside() -> Iterator[Setup]:
    """The set-ups that were first run once the method was fixed."""
    full, cut = partial(fashion, 1), partial(diamonds, "cut")
    yield Setup(
        "wide MLP, Fashion 28 x 28", lambda: mlp(784, 128, 10), full, 55_000, 128, 1000, schedule="cosine"
    )
    yield Setup(
        "MLP with LayerNorm, Fashion",
        lambda: mlp(196, 64, 64, 10, activation=regularised(64)),
        fashion,
        30_000,
        32,
        4000,
        warmup=200,
        weight_decay=0.1,
    )
    yield Setup("MLP of six layers, Fashion", lambda: mlp(196, *[48] * 5, 10), fashion, 50_000, 64, 2500)
    yield Setup(
        "tanh MLP, Fashion, 25 epochs",
        lambda: mlp(196, 128, 10, activation=nn.Tanh),
        fashion,
        10_000,
        128,
        2000,
    )
    yield Setup(
        "MLP, diamonds' cut", lambda: mlp(22, 64, 64, 5), cut, 45_000, 128, 2000, schedule="wsd:0:0.2"
    )
    yield Setup("MLP, diamonds' cut, long", lambda: mlp(22, 32, 5), cut, 45_000, 32, 8000)
    yield Setup(
        "tanh MLP, diamonds' price",
        lambda: mlp(26, 32, 1, activation=nn.Tanh),
        diamonds,
        20_000,
        32,
        400,
        mse_loss,
    )
    yield Setup("plain CNN, digits", lambda: small.cnn(8, nn.Identity), digits, 1280, 64, 300, held_out=512)
    yield Setup("pooled CNN, Fashion", small.pooled_cnn, fashion, 40_000, 32, 2000, schedule="cosine")
    yield Setup("LSTM, Fashion", small.Recurrent, fashion, 40_000, 32, 1000, clip=1.0)
    yield Setup(
        "bag of words, Tomatoes", lambda: bag(32), partial(bags, TOMATOES, 30), 6400, 32, 1000, held_out=2000
    )
    yield language("transformer on words", True, 32, 1, 2000, warmup=200, weight_decay=0.1)
    yield language("post-norm transformer on letters", False, 48, 2, 600, post=True, warmup=30)
    yield Setup("MiniLM, IMDB", minilm, partial(for_minilm, "imdb"), 600, 8, 150, **tuning, held_out=600)
    yield Setup(
        "distilgpt2, Tomatoes",
        lambda: gpt2(TOMATOES),
        partial(for_gpt2, TOMATOES),
        2000,
        2,
        150,
        **tuning,
        warmup=15,
        held_out=96,
    )
    yield Setup(
        "resnet18, Fashion, 3 epochs",
        lambda: resnet(3),
        fashion_for_resnet,
        800,
        16,
        150,
        None,
        "cosine",
        10,
        held_out=1500,
    )
