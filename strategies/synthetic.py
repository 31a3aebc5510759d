"""Synthetic mode's strategy: the sites make generators, and then all the learning is public."""

import time
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path

import torch
from msgspec import DecodeError

from fl_al import codec
from fl_al.compute import seeded
from fl_al.config import Config
from fl_al.errors import RunFailed
from fl_al.messages import Offer, Offered, Prepare, Prepared, Request, Show
from fl_al.preparation import test_set
from fl_al.survey.stages import noiseless_survey
from fl_al.survey.survey import Survey
from fl_al.synthetic.candidates import Batch, Candidates, encode, share
from fl_al.synthetic.offers import offer
from fl_al.synthetic.picks import image_folder

from .active import PrivateActiveLearning
from .evaluation import TestSet
from .stopping import should_stop
from .student import Student

SLICE = 100  # a GAN's steps between checkpoints


class SyntheticLearning(PrivateActiveLearning):
    """The secure sums make the mixtures. No later exchange is a release."""

    def _take_steps(self) -> None:
        super()._take_steps()
        self._ready: set[int] = set()
        if not any(progress.rows for progress in self.state.arms):
            self._train_gans()
        for student in self.learners:
            if not student.has_picks(0):
                student.pick_initial()
            self._patiently(partial(student.label, 0))
            if student.progress.weights is None:
                student.retrain(0)
        for round in range(1, self.job.rounds + 1):
            self._take_round(round)
        for student in self.learners:
            student.write_labels()

    def _train_gans(self) -> None:
        """In slices, so that no answer takes long, and progress shows."""
        for steps in range(SLICE, self._gan_steps + SLICE, SLICE):
            self._prepare(steps)
            self.log(f"generator {min(steps, self._gan_steps)}/{self._gan_steps}: the sites' GANs")

    def _take_round(self, round: int) -> None:
        due = {
            index: student
            for index, student in enumerate(self.learners)
            if len(student.progress.rows) < round <= student.config.rounds
            and not should_stop(student.config, student.progress.rows)
        }
        open_arms = [index for index, student in due.items() if not student.has_picks(round)]
        for index, offers in self._offers(round, open_arms).items():
            due[index].pick(round, offers)
        for student in due.values():
            self._patiently(partial(student.label, round))
            student.retrain(round)
        seconds = float(f"{time.monotonic() - self._began:.2f}")
        for student in due.values():
            student.record(round, student.rounds[round].sites, seconds)
            student.assess()
        if due:
            self._unreported = list(due)
            self._save()
            self._report()

    @cached_property
    def learners(self) -> list[Student]:  # type: ignore[override]
        """The classifier's embedding is fitted to synthetic images, and so costs no ε."""
        samples, students = self._samples(), []
        shared: dict[tuple[object, ...], tuple[Survey, TestSet | None]] = {}
        for index, (arm, progress) in enumerate(zip(self.job.arms, self.state.arms, strict=True)):
            config, sample = arm.config, samples[arm.survey]
            key = arm.survey, config.encoder, config.image_size
            if key not in shared:
                survey = self._embedding(index, sample)
                subset = test_set(config, self.job.simulated)
                shared[key] = survey, TestSet(config, subset, survey) if subset else None
            survey, test = shared[key]
            students.append(Student(config, survey, progress, test, self._images(index), sample))
        return students

    def _embedding(self, index: int, sample: Batch) -> Survey:
        config, path = self.job.arms[index].config, self._images(index) / "embedding.msgpack"
        if (survey := codec.load(path, Survey)) is None:
            encoded = encode(config, lambda rows: sample.images[rows] / 255, len(sample))
            with seeded(config.seed, "embedding"):
                survey = noiseless_survey(encoded, config)
            codec.save(path, survey)
        return survey

    def _samples(self) -> dict[int, Batch]:
        """Each generator's first candidates. The initial labels go to the first of these."""
        paths = {
            index: self._images(index) / "unlabelled.msgpack" for index, _ in self._surveyors()
        }
        counts = {}
        for index in (index for index, path in paths.items() if not path.exists()):
            initial = max(a.config.initial_labels for a in self.job.arms if a.survey == index)
            config = self.job.arms[index].config
            counts[index] = max(initial, share(config, config.unlabelled))
        shown = {
            index: [each.first(counts.get(index, 0)) for each in candidates]
            for index, candidates in self._real.items()
            if index in counts
        }
        if wanted := {index: count for index, count in counts.items() if index not in shown}:
            request = Show(self.sum.address, wanted)
            shown |= self._gather(dict.fromkeys(self._ready_sites(), request), list(wanted))
        for index, batches in shown.items():
            codec.save(paths[index], Batch.join(batches))
        return {index: codec.decode(path.read_bytes(), Batch) for index, path in paths.items()}

    def _offers(self, round: int, arms: list[int]) -> dict[int, list[Batch]]:
        offers = {}
        for index in arms:
            student = self.learners[index]
            if real := self._real.get(self.job.arms[index].survey):
                offers[index] = [
                    offer(student.config, each, student.order(round, each.site)) for each in real
                ]
        if asked := [index for index in arms if index not in offers]:
            requests = {
                site: Offer(
                    self.sum.address,
                    codec.encode({i: self.learners[i].order(round, site) for i in asked}),
                )
                for site in self._ready_sites()
            }
            offers |= self._gather(requests, asked)
        return offers

    def _gather(self, requests: Mapping[int, Request], arms: list[int]) -> dict[int, list[Batch]]:
        """For each arm, a batch from every site that gave sound ones."""
        answers = dict(self._sound(self.sites.ask(requests, Offered), arms))
        missing = self.sum.missing(answers)
        if not answers:
            raise RunFailed(f"no site offered images ({missing})")
        if missing:
            self.log(f"warning: going on without {missing}")
        return {index: [batches[index] for batches in answers.values()] for index in arms}

    def _sound(
        self, replies: Mapping[int, Offered], arms: list[int]
    ) -> Iterator[tuple[int, dict[int, Batch]]]:
        for site, reply in replies.items():
            try:
                batches = codec.decode(reply.batches, dict[int, Batch])
            except DecodeError:
                batches = {}
            if all(i in batches and _fits(batches[i], site, self.job.arms[i].config) for i in arms):
                yield site, batches
            else:
                self.sites.troubles[self.sites.nodes[site]] = "its answer was garbage"

    def _ready_sites(self) -> set[int]:
        """Those whose generators are made. One that was away catches up."""
        self._prepare(self._gan_steps)
        return self._ready

    def _prepare(self, steps: int) -> None:
        self.sum.admit_newcomers()
        if late := self.sum.channels.keys() - self._ready:
            request = Prepare(self.sum.address, codec.encode(self.state.surveys), steps)
            answered = self.sites.ask(dict.fromkeys(late, request), Prepared)
            if steps >= self._gan_steps:
                self._ready |= answered.keys()
            if not (answered or self._ready):
                raise RunFailed(f"no site made its generator ({self.sum.missing(())})")

    @cached_property
    def _gan_steps(self) -> int:
        return max(arm.config.gan_steps * arm.config.trains_gan for arm in self.job.arms)

    @cached_property
    def _real(self) -> dict[int, list[Candidates]]:
        return {
            index: [Candidates.real(arm.config, site) for site in range(arm.config.clients)]
            for index, arm in self._surveyors()
            if arm.config.generator == "real"
        }

    def _images(self, index: int) -> Path:
        arm = self.job.arms[index]
        folder = image_folder((self.folder / arm.folder).resolve(), arm.config)
        for each in folder.parent, folder:
            each.mkdir(mode=0o700 if arm.config.generator == "real" else 0o777, exist_ok=True)
        return folder


def _fits(batch: Batch, site: int, config: Config) -> bool:
    count, limit = batch.numbers.numel(), share(config, config.candidates)
    pictures = [each for each in (batch.images, batch.starts) if each is not None]
    return (
        all(v.dtype == torch.long and v.shape == (count,) for v in (batch.sites, batch.numbers))
        and all(
            v.dtype == torch.uint8 and v.shape == (count, *config.image_shape) for v in pictures
        )
        and bool(((batch.sites == site) & (batch.numbers >= 0) & (batch.numbers < limit)).all())
    )
