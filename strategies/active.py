"""The strategy: survey the pools, then learn, from securely aggregated sums alone."""

import itertools
import math
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy
from torch import Tensor

from fl_al import codec
from fl_al.compute import seeded, threads_for
from fl_al.errors import RunFailed, Waiting
from fl_al.folder import update_summary
from fl_al.job import Arm, Job, Part
from fl_al.messages import Address
from fl_al.preparation import blank_survey, test_set
from fl_al.secagg.protocol import Spoiled
from fl_al.survey.stage import Opened
from fl_al.task import Task

from . import outputs
from .checkpoint import CHECKPOINT_FILE, Checkpoint, Progress
from .evaluation import TestSet
from .learner import Learner
from .sites import Sites
from .stopping import should_stop
from .summing import Cohort, SecureSum, TooFew

TRIES = 5  # at one step, before the run stops
MOST_SPOILED = 3
POLL_SECONDS = 1.0


class PrivateActiveLearning(Strategy):
    """Each of Flower's rounds is one secure sum, with a part for every arm.

    The models are many and live in the checkpoint, so Flower's `arrays` stay empty.
    """

    def __init__(self, job: Job, folder: Path, sites: Sites, log: outputs.Log) -> None:
        self.job, self.folder, self.sites, self.log = job, folder, sites, log
        self.sum = SecureSum(sites, job, Address(job.id, str(folder)))
        self.state = codec.load(folder / CHECKPOINT_FILE, Checkpoint) or Checkpoint(
            {i: blank_survey(arm.config, job.simulated) for i, arm in self._surveyors()},
            [Progress() for _ in job.arms],
        )
        self.state.starts += 1
        self._began = time.monotonic() - self.state.seconds
        self._faults = np.random.default_rng([job.config.seed, self.state.starts])
        self._cohort: Cohort | None = None
        self._spoiled = 0
        self._unreported = [
            index
            for index, (arm, progress) in enumerate(zip(job.arms, self.state.arms, strict=True))
            if progress.rows[-1:] and progress.rows[-1].accuracy is None
            if job.simulated or arm.config.test_data
        ]

    def run(self) -> None:
        self.summary()
        self._save()
        with threads_for(arm.config for arm in self.job.arms):
            self._take_steps()
            for arm, learner in zip(self.job.arms, self.learners, strict=True):
                outputs.write_rounds(self.folder / arm.folder, learner.progress.rows)
                last = learner.progress.rows[-1]
                update_summary(self.folder / arm.folder, rounds=last.round, labels=last.labels)
                if reason := should_stop(arm.config, learner.progress.rows):
                    self.log(f"stopping rule: {reason}; the reported ε stays the planned one")
                outputs.write_model(self.folder / arm.folder, learner)

    def _take_steps(self) -> None:
        try:
            while self._parts():
                self._patiently(self._take_step)
        finally:
            self._report()
        self._save()

    def _take_step(self) -> None:
        server_round = self.state.step + 1
        for tries_left in reversed(range(TRIES)):
            try:
                messages = self.configure_train(
                    server_round, ArrayRecord(), ConfigRecord(), self.sites.grid
                )
                self.aggregate_train(server_round, self.sites.exchange(messages, self._report))
                return
            except TooFew:
                if not (tries_left and self.sites.wait_for_overdue()):
                    raise

    def _patiently(self, action: Callable[[], None]) -> None:
        """With `wait-for-labels`, repeat the action until a person has answered."""
        for attempt in itertools.count():
            try:
                return action()
            except Waiting as waiting:
                if not self.job.config.wait_for_labels:
                    raise
                if not attempt:
                    self.log(f"paused: {waiting}")
                time.sleep(POLL_SECONDS)
        return None

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if self.state.collected:
            return []
        task = Task(self.state.surveys, {}, {})
        for part in self._parts():
            if round := part.release.round:
                [index] = part.arms
                task.weights[index] = self.learners[index].weights
                if (proxies := self.learners[index].proxies(round)) is not None:
                    task.proxies[index] = proxies
        drops = self._faults.random(self.job.config.clients) < self.job.config.dropout_rate
        self._cohort, messages = self.sum.request(
            server_round - 1, task, np.flatnonzero(drops).tolist()
        )
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        state, parts = self.state, self._parts()
        sizes = [self._size(part) for part in parts]
        if state.collected is None:
            assert self._cohort
            replies = list(replies)
            if waiting := self.sites.waiting(replies):
                raise Waiting(
                    f"round {parts[0].release.round} needs labels at site "
                    f"{', '.join(map(str, waiting))}"
                )
            state.collected = self.sum.collect(self._cohort, replies, sum(sizes))
            self._save()
        survivors = state.collected.survivors
        if missing := self.sum.missing(survivors):
            self.log(f"warning: going on without {missing}")
        try:
            for part, total in zip(parts, self.sum.open(state.collected).split(sizes), strict=True):
                self._learn(part, total, len(survivors))
        except Spoiled as fault:
            self.log(f"warning: a release is skipped as spent: {fault}")
            self._spoiled, survivors = self._spoiled + 1, []
        self._finish_step(parts, len(survivors))
        if self._spoiled >= MOST_SPOILED:
            raise RunFailed(f"{self._spoiled} sums could not be opened: a site sends garbage")
        return None, MetricRecord({"sites": len(survivors)})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """None: a site's metrics would be one more release."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def summary(self) -> None:
        config = self.job.config
        if any(arm.config.insecure_noise_seed >= 0 for arm in self.job.arms):
            self.log("warning: insecure-noise-seed fixes the noise, so this run has no ε")
        if any(arm.config.privacy == "off" for arm in self.job.arms):
            self.log("warning: privacy is off, so this run has no ε")
        self.log(
            f"{config.clients} sites, {self.job.rounds} rounds; "
            f"a sum opens with {self.job.threshold} or more sites"
        )

    @cached_property
    def learners(self) -> list[Learner]:
        """They exist once the survey has ended, which fixes the models' input."""
        surveys, tests = self.state.surveys, {}
        for index, arm in self._surveyors():
            if subset := test_set(arm.config, self.job.simulated):
                tests[index] = TestSet(arm.config, subset, surveys[index])
        return [
            Learner(arm.config, surveys[arm.survey], progress, tests.get(arm.survey))
            for arm, progress in zip(self.job.arms, self.state.arms, strict=True)
        ]

    def _parts(self) -> list[Part]:
        """What the current step's sum holds. Nothing, once every arm has ended."""
        arms = enumerate(zip(self.job.arms, self.state.arms, strict=True))
        running = {i for i, (arm, progress) in arms if not should_stop(arm.config, progress.rows)}
        return self.job.parts(self.state.step, running)

    def _surveyors(self) -> list[tuple[int, Arm]]:
        return [(i, arm) for i, arm in enumerate(self.job.arms) if arm.survey == i]

    def _size(self, part: Part) -> int:
        index = part.arms[0]
        if part.release.round:
            return len(self.learners[index].weights) + self.learners[index].config.counts_labels
        return len(self.job.stages[self.state.step].nothing(self.state.surveys[index]).values)

    def _learn(self, part: Part, total: Tensor, sites: int) -> None:
        index, release = part.arms[0], part.release
        if release.round:
            return self.learners[index].step(release.round, total, sites)
        stage, survey = self.job.stages[self.state.step], self.state.surveys[index]
        bound = stage.nothing(survey).bound
        noise = release.noise_multiplier * math.sqrt(sites / release.honest_clients)
        config = self.job.arms[index].config
        with seeded(config.seed, stage.name):
            self.state.surveys[index] = stage.fit(survey, Opened(total * bound, noise), config)
        return None

    def _finish_step(self, parts: list[Part], sites: int) -> None:
        round, seconds = parts[0].release.round, float(f"{time.monotonic() - self._began:.2f}")
        self._unreported = [part.arms[0] for part in parts if round]
        for learner in (self.learners[index] for index in self._unreported):
            learner.record(round, sites, seconds)
            if learner.config.may_stop_early:
                learner.assess()
        self.state.step, self.state.collected = self.state.step + 1, None
        self._save()
        if not round:
            self.log(f"survey {self.state.step}/{len(self.job.stages)}: {parts[0].release.name}")

    def _report(self) -> None:
        """Tests the last round's models. It runs while the sites work on the next round."""
        rows = [self.learners[index].assess() for index in self._unreported]
        for index in self._unreported:
            folder = self.folder / self.job.arms[index].folder
            outputs.write_rounds(folder, self.state.arms[index].rows)
        if rows:
            self._unreported = []
            self.log(outputs.describe_round(rows, self.job.rounds))

    def _save(self) -> None:
        self.state.seconds = time.monotonic() - self._began
        codec.save(self.folder / CHECKPOINT_FILE, self.state)
