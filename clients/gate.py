"""Everything that leaves a site. Each reply is built here, and nowhere else.

A reply holds the node's public identity, key material, or words that were clipped, noised,
charged and masked. In synthetic mode it may also hold images from a finished DP generator.

A deployed node starts a process for each message, so torch is imported only for those that read
records.
"""

import math
import os
from functools import partial
from typing import TYPE_CHECKING, assert_never

import numpy as np
from filelock import FileLock

from fl_al import codec
from fl_al.config import Config
from fl_al.errors import Refusal
from fl_al.job import Job
from fl_al.messages import (
    WAITING,
    Contribute,
    DealShares,
    Dealt,
    Hello,
    Identity,
    Join,
    Joined,
    Masked,
    Offer,
    Offered,
    Prepare,
    Prepared,
    Reply,
    Request,
    Revealed,
    Show,
    Unmask,
)
from fl_al.privacy.accountant import Release
from fl_al.privacy.stream import Stream
from fl_al.secagg.protocol import Party

from .node import Node
from .store import ArmState, Contribution, Helped, State, Store

if TYPE_CHECKING:
    from torch import Tensor

    from fl_al.privacy.clipping import ClippedSum

    from .training import NoisyUpdate


def answer(node: Node, request: Request) -> Reply:
    if isinstance(request, Hello):
        return Identity(node.site, node.sites, node.simulated, node.simulated and _sees_gpu())
    store = Store(node, request.address)
    with FileLock(store.folder / ".lock"):
        state = _join(store, request.job) if isinstance(request, Join) else store.state()
        if state is None:
            raise Refusal("it has not joined this run")
        party = Party(node.site, state.secret, node.sites, store.job.config.honest)
        match request:
            case Join():
                return Joined(party.channel_key)
            case DealShares():
                return Dealt(party.deal(request.id, request.channels))
            case Contribute() if not party.may_mask(request.id, request.mask_keys):
                raise Refusal("the sum has too few sites")
            case Unmask() if not party.may_reveal(request.id, request.sealed, request.survivors):
                raise Refusal("the sum has too few sites")
            case Contribute():
                words = _contribute(store, state, request)
                return Masked(party.mask(request.id, request.mask_keys, words).tobytes())
            case Unmask():
                _commit(store, state, request)
                return Revealed(
                    party.reveal(request.id, request.channels, request.sealed, request.survivors),
                    party.deal(request.next.id, request.next.channels),
                )
            case Prepare():
                _prepare(store, state, request)
                return Prepared()
            case Show() | Offer():
                return Offered(_generated(store, request))
        assert_never(request)


def _sees_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def _join(store: Store, job: Job) -> State:
    from . import budget, diagnostics
    from .holdings import CHANGED, Holdings

    node, state = store.node, store.state()
    if job.id != store.address.job or (state and store.job != job):
        raise Refusal("it has joined another run under this name")
    if any(arm.config.clients != node.sites for arm in job.arms):
        raise Refusal(f"its num-partitions is {node.sites}, which is not the run's clients")
    if not job.is_coherent:
        raise Refusal("its arms cannot share the sums, surveys or generators that they name")
    if state is None:
        budget.check(node, job)
    held = [Holdings.of(node, arm.config) for arm in job.arms]
    for holdings in filter(len, held):
        if holdings.config.mode == "federated":
            holdings.encode()
    pools = [holdings.fingerprint for holdings in held]
    if state is None:
        state = State(os.urandom(32), pools, [ArmState() for _ in job.arms])
        store.save(job)
        store.save(state)
    if state.pools != pools:
        raise ValueError(CHANGED)
    if not node.simulated:
        diagnostics.write_pool(store.folder, held[0])
    return state


def _contribute(store: Store, state: State, request: Contribute) -> np.ndarray:
    """A step's words are made once. Asked again, the site masks the same words."""
    from fl_al.compute import threads_for
    from fl_al.secagg import ring

    from . import budget

    step, saved = request.id.step, store.contribution()
    if not 0 <= step < store.job.steps:
        raise Refusal("that release is not in the plan")
    if (saved and saved.step > step) or (state.helped and state.helped.id.step >= step):
        raise Refusal("that release is spent")
    if saved is None:
        budget.charge(store.node, store.job, state.secret)
    if saved is None or saved.step < step:
        with threads_for(arm.config for arm in store.job.arms):
            saved = Contribution(step, ring.to_words(_release(store, state, request)).tobytes())
        store.save(saved)
    return np.frombuffer(saved.words, np.uint64)


def _release(store: Store, state: State, request: Contribute) -> Tensor:
    """Do the step's work as the site's own copy of the plan has it, and save the charge."""
    import torch

    from fl_al.task import Task

    from .holdings import Holdings
    from .work import Round, measure

    job, step, task = store.job, request.id.step, codec.decode(request.task, Task)
    parts, rounds = job.parts(step, task.weights), {}
    if step >= len(job.stages):
        for part in parts:
            [index] = part.arms
            rounds[index] = Round(store, state, index, part.release.round, task)
        for phase in Round.query, Round.label:  # picks are saved before the oracle is asked
            for round in rounds.values():
                phase(round)
            store.save(state)
        if any(round.waits for round in rounds.values()):
            raise Refusal(WAITING)

    values = []
    for part in parts:
        index, release = part.arms[0], part.release
        config = job.arms[index].config
        stream = _stream(config, store.node.site, step)
        if rounds:
            private = rounds[index].update(release, stream)
        else:
            private = measure(
                job.stages[step], task.surveys[index], Holdings.as_joined(store, state, index)
            )
        values.append(_protect(private, release, config, stream))
        _charge(store, state, part.arms, release)
    store.save(state)
    return torch.cat(values)


def _charge(store: Store, state: State, arms: list[int], release: Release) -> None:
    from . import diagnostics

    for index in arms:
        ledger = state.arms[index].ledger
        if release not in ledger:
            ledger.append(release)
        diagnostics.write_ledger(store.arm_folder(store.job.arms[index].folder), ledger)


def _prepare(store: Store, state: State, request: Prepare) -> None:
    """A GAN is charged in full before its first step. Arms that share it share the charge."""
    from fl_al.compute import threads_for
    from fl_al.privacy.plan import plan
    from fl_al.synthetic.mixture import Mixture

    from . import budget, generators
    from .holdings import Holdings

    job, mixtures = store.job, codec.decode(request.mixtures, dict[int, Mixture])
    if job.config.mode != "synthetic":
        raise Refusal("this run has no generator")
    for index in sorted({arm.survey for arm in job.arms}):
        config = job.arms[index].config
        generators.keep(store, index, mixtures[index])
        if not config.trains_gan:
            continue
        releases = count, descent = plan(config)[-2:]
        pool = partial(Holdings.as_joined, store, state, index)
        if descent not in state.arms[index].ledger:
            budget.charge(store.node, job, state.secret)
            generators.begin(store, index, len(pool()), count, _stream(config, store.node.site, -1))
            for release in releases:
                sharing = [i for i, arm in enumerate(job.arms) if arm.survey == index]
                _charge(store, state, sharing, release)
            store.save(state)
        with threads_for([config]):
            stream = _stream(config, store.node.site, job.steps + request.steps)
            generators.train(store, index, pool, descent, request.steps, stream)


def _generated(store: Store, request: Show | Offer) -> bytes:
    """These read a generator and the request. They never open the site's records."""
    from fl_al.compute import threads_for
    from fl_al.synthetic.offers import Order, offer

    from .generators import candidates

    arms = store.job.arms
    with threads_for(arm.config for arm in arms):
        if isinstance(request, Show):
            batches = {i: candidates(store, i).first(n) for i, n in request.counts.items()}
        else:
            orders = codec.decode(request.orders, dict[int, Order]).items()
            batches = {i: offer(arms[i].config, candidates(store, i), o) for i, o in orders}
    return codec.encode(batches)


def _protect(
    private: ClippedSum | NoisyUpdate, release: Release, config: Config, stream: Stream
) -> Tensor:
    """A clipped sum leaves in units of its bound, with this site's share of the noise."""
    from fl_al.privacy.clipping import clip
    from fl_al.secagg import ring

    from .training import NoisyUpdate

    if isinstance(private, NoisyUpdate):
        return clip(private.values, ring.LIMIT / 2)
    values = private.values.double() / private.bound
    if config.privacy == "client":
        values = clip(values, 1.0)
    share = release.noise_multiplier / math.sqrt(release.honest_clients)
    return values + share * stream.normal(len(values))


def _stream(config: Config, site: int, step: int) -> Stream:
    if config.has_guarantee:
        return Stream()
    return Stream.insecure(config.insecure_noise_seed, config.seed, site, step)


def _commit(store: Store, state: State, request: Unmask) -> None:
    """Two sums that differ by one site would expose it, so a step gets help with one only."""
    wanted = Helped(request.id, sorted(set(request.survivors)))
    if state.helped != wanted:
        if state.helped and state.helped.id.step >= request.id.step:
            raise Refusal("it has helped to open another sum for that release")
        state.helped = wanted
        store.save(state)
