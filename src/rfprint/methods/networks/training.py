"""The one training loop: folds, members side by side, early stopping and resuming."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rfprint.methods.folds import random_folds, shuffled_by_device, subsample
from rfprint.methods.networks.checkpoint import Checkpoint, joined, section
from rfprint.methods.networks.embedding import CosineMargin, NearestMean
from rfprint.methods.networks.examples import Examples
from rfprint.methods.networks.inference import Inputs, array_module, assess, sharing_cores, vote
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import Advance, log, track
from rfprint.support.threads import map_batches

if TYPE_CHECKING:
    from rfprint.methods.networks.base import NetworkMethod

Weights = dict[str, Tensor]

ROUND_BURSTS = 64  # prepared at once, and then shuffled into steps
# A small set is repeated within an epoch, to fill this many batches, but only so often.
_LEAST_EPOCH_BATCHES = 24
_MOST_REPEATS = 4
_MOST_VALIDATION_BURSTS = 2000  # of those checked after every epoch
_LEAST_GAIN = 1e-3  # in validation loss; less does not renew patience
_WARM_UP = 0.05  # the share of all steps over which the learning rate rises
_PLACING_BURSTS = 32  # of each device, whose mean embedding is then good to a fifth of its scatter
_LEAST_SHARE = 4  # a member learns little of a device from fewer bursts


class FoldResult(NamedTuple):
    error: float  # this and the loss are on the validation bursts, and NaN without any
    loss: float
    epochs: float


@dataclass(frozen=True)
class Job:
    """What to train, on what, and where."""

    method: NetworkMethod
    examples: Examples
    device: torch.device

    def inputs(
        self, rows: Array, noise: np.random.Generator | int, *, augmented: bool = False
    ) -> Inputs:
        where = array_module(self.device)
        waveforms = self.examples.batch(rows, noise, **where)
        if augmented and self.method.augment is not None:
            pairs = torch.view_as_real(torch.as_tensor(waveforms)).float().transpose(1, 2)
            changed = self.method.augment(pairs.contiguous())
            if not isinstance(changed, Tensor) or changed.shape != pairs.shape:
                raise RfprintError(
                    f"augment must give a tensor of its input's shape, {(*pairs.shape,)}"
                )
            joined_pairs = torch.complex(*changed.detach().float().unbind(1))
            waveforms = joined_pairs.numpy() if where["xp"] is np else joined_pairs
        return self.method.prepare(waveforms, where["xp"])

    def rng(self, *purpose: int) -> np.random.Generator:
        """Chance that depends on the seed and the purpose alone, so a resumed run repeats it."""
        return np.random.default_rng(np.random.SeedSequence(self.examples.seed, spawn_key=purpose))


class Member:
    """One network, its optimiser, and the best weights that validation has seen."""

    def __init__(self, job: Job, rows: Array) -> None:
        self.job, self.rows = job, rows
        self.network = job.method.build().to(job.device)
        # Every device weighs the same, so that scores are likelihoods and not head counts.
        counts = np.bincount(job.examples.labels[rows])
        balance = torch.tensor(counts.mean() / counts, dtype=torch.float32, device=job.device)
        *body, head = self.network
        self.head = head if isinstance(head, NearestMean) else None
        self.trained = nn.Sequential(*body) if self.head else self.network
        usual = (
            CosineMargin(self.head.in_features, balance)
            if self.head
            else nn.CrossEntropyLoss(balance)
        )
        own = job.method.loss
        self.loss = (copy.deepcopy(own) if isinstance(own, nn.Module) else own) or usual
        # What a loss learns is needed to resume, and is no part of the finished network.
        self.extras = nn.ModuleList([self.loss] if isinstance(self.loss, nn.Module) else [])
        parameters = [*self.network.parameters(), *self.extras.to(job.device).parameters()]
        fused = not any(each.is_complex() for each in parameters)
        self.optimizer = torch.optim.Adam(parameters, fused=fused)
        self.best, self.best_loss = self._copy(), math.inf
        self.steps = self.waited = 0

    @property
    def active(self) -> bool:
        return self.waited < self.job.method.patience

    def learn(self, rows: Array, rng: np.random.Generator, epoch: int, done: float) -> list[Tensor]:
        """Take steps on ``rows``, with the share ``done`` of all epochs behind; give the losses."""
        job = self.job
        noise = epoch % job.method.noise_draws if job.method.augmentation == "offline" else rng
        inputs = job.inputs(rows, noise, augmented=True)
        labels = torch.as_tensor(job.examples.labels[rows], device=job.device)[inputs.owners]
        pace = min(1, 0.1 + done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2
        order = torch.as_tensor(rng.permutation(len(labels)), device=job.device)
        steps = order.tensor_split(max(1, round(len(order) / job.method.batch_size)))
        self.network.train()
        return [self.step(inputs.tensor(step), labels[step], pace) for step in steps if len(step)]

    @torch.enable_grad()
    def step(self, inputs: Tensor, labels: Tensor, pace: float) -> Tensor:
        # Batch norm starts from the first batches' statistics, not from a variance of one.
        self.steps += 1
        for layer in self.network.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.momentum = max(0.1, 1 / self.steps)
        loss = self.loss(self.trained(inputs), labels)
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise RfprintError("loss must give a tensor of one value, computed from its inputs")
        self.optimizer.param_groups[0]["lr"] = self.job.method.learning_rate * pace
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach().reshape(())

    def place_devices(self) -> None:
        """Whatever loss shaped an embedding, a device lies at the mean of its bursts."""
        if self.head is None:
            return
        labels = self.job.examples.labels
        most = _PLACING_BURSTS * self.head.out_features
        rows = self.rows[subsample(labels[self.rows], most, self.job.rng(4))]
        parts = np.array_split(rows, -(-len(rows) // ROUND_BURSTS))
        found = [assess(self.network, self.job.inputs(part, 0), len(part))[1] for part in parts]
        self.head.fit(np.concatenate(found), labels[rows])

    def review(self, loss: float) -> None:
        """Keep the weights if this validation loss is the least, or if there is none (NaN)."""
        self.waited = self.waited + 1 if loss > self.best_loss - _LEAST_GAIN else 0
        if not loss >= self.best_loss:
            self.best, self.best_loss = self._copy(), loss

    def state(self) -> Weights:
        moments = joined(self.optimizer.state_dict()["state"])
        values = self.best_loss, self.steps, self.waited
        record = {"values": torch.tensor(values, dtype=torch.float64)}
        now = {"now": self.network.state_dict(), "loss": self.extras.state_dict()}
        return joined(now | {"best": self.best, "adam": moments, "record": record})

    def restore(self, saved: Weights) -> None:
        self.network.load_state_dict(section(saved, "now"))
        self.extras.load_state_dict(section(saved, "loss"))
        self.best = section(saved, "best")
        self.best_loss, self.steps, self.waited = saved["record/values"].tolist()
        optimizer = self.optimizer.state_dict()
        numbers = optimizer["param_groups"][0]["params"]
        moments = {number: section(saved, f"adam/{number}") for number in numbers}
        self.optimizer.load_state_dict(optimizer | {"state": moments})

    def _copy(self) -> Weights:
        return {name: value.clone() for name, value in self.network.state_dict().items()}


def train(job: Job, checkpoint: Checkpoint) -> tuple[list[Weights], Array]:
    """The members' weights from the best fold, and every fold's :class:`FoldResult`."""
    labels = job.examples.labels
    splits = validation_splits(
        labels, folds=job.method.folds, share=job.method.validation_share, rng=job.rng(0)
    )
    saved = checkpoint.read()
    results = [FoldResult(*row) for row in saved.get("folds/results", torch.empty(0)).tolist()]
    chosen = section(saved, "chosen")
    if saved:
        log.info("Resuming fold %d after epoch %d", len(results) + 1, saved["folds/epochs"])

    def save(members: list[Member], epochs: int) -> None:
        record = {"results": torch.from_numpy(np.array(results)), "epochs": torch.tensor(epochs)}
        states = {index: member.state() for index, member in enumerate(members)}
        checkpoint.write(joined({"folds": record, "chosen": chosen, **states}))

    with (
        torch.random.fork_rng([job.device.index or 0] if job.device.type == "cuda" else []),
        sharing_cores(job.method.members),
        checkpoint.announcing(),
        track(f"Training {job.method.name}", job.method.folds * job.method.epochs) as advance,
    ):
        advance(len(results) * job.method.epochs)
        for fold in range(len(results), job.method.folds):
            training, validation = splits[fold]
            rng = job.rng(1, fold)
            torch.manual_seed(rng.integers(2**63))
            shares = [training] * job.method.members
            if job.method.splits_bursts:
                shares = member_shares(labels, training, members=job.method.members, rng=rng)
            members, epochs = [Member(job, share) for share in shares], 0
            if saved:
                for index, member in enumerate(members):
                    member.restore(section(saved, str(index)))
                epochs, saved = int(saved["folds/epochs"]), {}
                advance(epochs)
            checked = rng.permutation(validation)[:_MOST_VALIDATION_BURSTS]
            while epochs < job.method.epochs and any(member.active for member in members):
                _run_epoch(job, members, checked, (fold, epochs), advance)
                epochs += 1
                if checkpoint.due:
                    save(members, epochs)
            advance(job.method.epochs - epochs)
            results.append(FoldResult(*_final_errors(job, members, validation), epochs))
            if best_fold(results) == fold:
                chosen = joined(dict(enumerate(member.best for member in members)))
    checkpoint.discard()
    return [section(chosen, str(index)) for index in range(job.method.members)], np.array(results)


def best_fold(results: list[FoldResult]) -> int:
    """The least validation error; of equals, the least loss."""
    return min(range(len(results)), key=lambda fold: (results[fold].error, results[fold].loss))


def validation_splits(
    labels: Array, *, folds: int, share: float, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """(training, validation) rows for each fold. One fold sets ``share`` aside.

    Every device keeps a burst to train on, and one fold takes none of a device with under five.
    """
    if folds > 1:
        fold_of = random_folds(labels, count=folds, rng=rng)
    else:
        fold_of = np.ones(len(labels))
        for own in shuffled_by_device(labels, rng):
            if share > 0 and len(own) > _LEAST_SHARE:
                fold_of[own[: np.clip(round(share * len(own)), 1, len(own) - 1)]] = 0
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(folds)]


def member_shares(
    labels: Array, rows: Array, *, members: int, rng: np.random.Generator
) -> list[Array]:
    """Disjoint, equal shares of ``rows``. A device of few bursts goes whole to every member."""
    dealt = rows[np.concatenate(shuffled_by_device(labels[rows], rng))]
    scarce = np.bincount(labels[rows])[labels[dealt]] < _LEAST_SHARE * members
    return [np.r_[dealt[~scarce][member::members], dealt[scarce]] for member in range(members)]


def _run_epoch(
    job: Job, members: list[Member], validation: Array, when: tuple[int, int], advance: Advance
) -> None:
    fold, epoch = when
    torch.manual_seed(job.rng(2, *when).integers(2**63))
    size = max(len(member.rows) for member in members)
    if not job.method.splits_bursts:  # each takes a fresh share of all the bursts
        size = -(-size // len(members))
    size = max(size, min(_LEAST_EPOCH_BATCHES * job.method.batch_size, _MOST_REPEATS * size))
    rounds = max(1, round(size / max(ROUND_BURSTS, job.method.batch_size)))
    plans: list[tuple[Member, list[Array], np.random.Generator]] = []
    for index, member in enumerate(members):
        if member.active:
            rng = job.rng(3, *when, index)
            passes = [rng.permutation(member.rows) for _ in range(-(-size // len(member.rows)))]
            plans.append((member, np.array_split(np.concatenate(passes)[:size], rounds), rng))

    def learn(number: int) -> list[Tensor]:
        def work(part: slice) -> list[Tensor]:
            member, rows, rng = plans[int(part.start)]
            done = (epoch + number / rounds) / job.method.epochs
            return member.learn(rows[number], rng, epoch, done)

        return [loss for losses in map_batches(work, len(plans), batch=1) for loss in losses]

    place = f"fold {fold + 1}, " * (job.method.folds > 1) + f"epoch {epoch + 1}"
    best = np.mean([member.best_loss for member in members])
    checked = f", validation {best:.3f}" if np.isfinite(best) else ""
    for number in range(rounds):
        losses = learn(number)
        loss = float(torch.stack(losses).mean()) if losses else 0.0
        if not math.isfinite(loss):
            raise RfprintError(f"training {job.method.name} diverged; set a lower learning_rate")
        advance(1 / rounds, f"{place}, loss {loss:.3f}{checked}")
    active = [member for member, _, _ in plans]
    for member in active:
        member.place_devices()
    for member, scores in zip(active, _scores(job, active, validation, draw=0), strict=True):
        member.review(_loss(scores, job.examples.labels[validation]))


def _scores(job: Job, members: list[Member], rows: Array, *, draw: int) -> list[Array]:
    """Each member's log-probabilities for ``rows``, under a fixed draw of noise."""

    def work(part: slice) -> list[Array]:
        inputs = job.inputs(rows[part], draw)
        return [assess(member.network, inputs, len(rows[part]))[0] for member in members]

    if not len(rows):
        return [np.empty((0, 1))] * len(members)
    with sharing_cores(len(rows) // (ROUND_BURSTS // 2)):
        parts = map_batches(work, len(rows), batch=ROUND_BURSTS // 2)
    return [np.concatenate(scores) for scores in zip(*parts, strict=True)]


def _loss(scores: Array, labels: Array) -> float:
    """The mean loss of the bursts that have a verdict; NaN if none has."""
    own = scores[np.arange(len(labels)), labels]
    judged = own[~np.isnan(own)]
    return float(-judged.mean()) if len(judged) else math.nan


def _final_errors(job: Job, members: list[Member], rows: Array) -> tuple[float, float]:
    """The error and loss of the best weights' vote. Folds compete over every noise draw."""
    for member in members:
        member.network.load_state_dict(member.best)
    if not len(rows):
        return math.nan, math.nan
    draws = job.method.noise_draws if job.method.folds > 1 and job.examples.snr_range_db else 1
    scores = np.concatenate([vote(_scores(job, members, rows, draw=d)) for d in range(draws)])
    labels = np.tile(job.examples.labels[rows], draws)
    wrong = (scores.argmax(1) != labels) | np.isnan(scores[:, 0])
    return float(wrong.mean()), _loss(scores, labels)
