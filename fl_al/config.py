"""Every key of a run, with its default, range and help text."""

import csv
import difflib
import io
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    field_validator,
    model_validator,
)

from fl_al.errors import BadInput


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in next(csv.reader([value], skipinitialspace=True))]
    return value if isinstance(value, list | tuple) else [value]


def _join(items: tuple[Any, ...]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(items)
    return line.getvalue()


# Flower's run config has no lists, so a list is also accepted, and saved, as one line of CSV.
_LISTED = BeforeValidator(_split), PlainSerializer(_join)
Names = Annotated[tuple[str, ...], *_LISTED]
Sizes = Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], *_LISTED]
Levels = Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], *_LISTED]
Numbers = Annotated[tuple[float, ...], *_LISTED]


def _key(default: Any, text: str, **bounds: Any) -> Any:
    return Field(default, description=text, **bounds)


class Config(BaseModel):
    """Keys are spelled with hyphens in files and commands, and with underscores in Python."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        str_strip_whitespace=True,
    )

    mode: Literal["federated", "synthetic"] = _key(
        "federated", "What leaves a site: masked, noisy sums, or images from a DP generator."
    )

    dataset: str = _key(
        "mnist-5k",
        "`mnist-5k`, `mnist`, `fashion-mnist`, `cifar10`, `celeba`, or a path.",
        min_length=1,
    )
    test_data: str = _key("", "The server's test set. Empty: the test split of `dataset`.")
    classes: Names = _key((), "The class names, with commas between. Empty: those of the data.")
    image_shape: Sizes = _key(
        (), "Channels, height and width to bring images to, as `1,28,28`. Empty: the data's."
    )
    columns: Names = _key((), "A table's feature columns. Empty: all that have no other role.")
    column_centres: Numbers = _key(
        (), "Public numbers to subtract from those columns. Empty: the test set's means."
    )
    column_spreads: Numbers = _key(
        (), "Public numbers to divide them by. Empty: the test set's standard deviations."
    )
    holdout: int = _key(
        0,
        "Training records that no site holds. They train a stand-in oracle, or serve for "
        "validation. 0: a tenth, at most 5,000, where either is asked for.",
        ge=0,
    )
    evaluate: Literal["test", "holdout"] = _key(
        "test", "Where accuracy is measured. Tune on `holdout`."
    )
    partition: Literal["iid", "dirichlet", "pathological", "natural"] = _key(
        "iid", "How a simulation deals records to sites."
    )
    alpha: float = _key(
        0.5, "The Dirichlet concentration. Smaller is more uneven.", ge=1e-9, le=1e9
    )
    imbalance: float = _key(
        1.0, "The largest class over the smallest, in a long tail.", ge=1, le=1e9
    )

    clients: int = _key(5, "The number of sites.", ge=1, le=1000)
    rounds: int = _key(20, "Rounds of selection and training.", ge=1, le=10_000)
    queries_per_round: int = _key(10, "Labels for each site and round.", ge=0, le=100_000)
    initial_labels: int = _key(
        0, "Random records that each site has labelled before round 1.", ge=0, le=1_000_000
    )
    all_labels: bool = _key(
        False, "Label every record before round 1, as a comparison's ceiling does."
    )
    target_accuracy: float = _key(
        0.0, "Stop once the test accuracy reaches this. 0: never.", ge=0, le=1
    )
    patience: int = _key(
        0, "Stop after so many rounds without a better test accuracy. 0: never.", ge=0, le=10_000
    )
    selector: str = _key(
        "mmmi", "A name from `fl-al selectors`, `module:function` or `file.py:function`."
    )
    mmmi_threshold: float = _key(
        0.0,
        "The paper's θ, for `mmmi-pairwise`: the least MMMI value worth a label, in nats.",
        ge=-5,
        le=10,
    )
    oracle: Literal["auto", "labels", "model", "human"] = _key(
        "auto",
        "Who labels: the data's hidden `labels`, a `model`, or a `human`. `auto`: `human` in a "
        "simulation whose file mostly lacks labels, `model` for synthetic images, else `labels`.",
    )
    wait_for_labels: bool = _key(False, "Wait for a `human`, instead of exiting with status 3.")
    oracle_model: str = _key(
        "",
        "The `model` oracle: a run folder, or a `file.py:function` that returns a module from "
        "images to class scores. Empty: a stand-in, trained on the holdout.",
    )

    encoder: str = _key(
        "auto",
        "`histograms`, `pixels`, `columns`, or a pretrained model's name or folder. `auto`: "
        "`columns` for a table, `pixels` for `cnn` and `resnet18`, else `histograms` for grey "
        "and `facebook/dinov2-small` for colour.",
        min_length=1,
    )
    image_size: int = _key(0, "The encoder's input size. 0: its own.", ge=0, le=1024)
    model: str = _key(
        "linear", "`linear`, `mlp`, `cnn`, `resnet18`, `module:function` or `file.py:function`."
    )
    ensemble: int = _key(
        1,
        "Copies of the model. With more than 1, they are the posterior, not dropout.",
        ge=1,
        le=32,
    )
    pixel_mean: Levels = _key(
        (0.5,), "Public constants, one or one for each channel, that a model on pixels subtracts."
    )
    pixel_std: Levels = _key((0.5,), "Public constants that it then divides by.")
    augment: bool = _key(False, "Random crops and flips, for a model on pixels.")
    local_epochs: int = _key(
        1, "Epochs at a site in a round. 1 with the full batch shares the noise.", ge=1, le=1000
    )
    batch_size: int = _key(
        0, "The expected Poisson batch once all labels are in. 0: the full batch.", ge=0, le=10**9
    )
    learning_rate: float = _key(
        0.0, "The step size. 0: one that suits the model and the way of training.", ge=0, le=1e4
    )

    generator: str = _key(
        "mixture",
        "Synthetic mode: `mixture`, `gan` or `file.py:function`. `real` is a simulation's "
        "yardstick: real images, with no ε.",
    )
    gan_networks: str = _key(
        "subspace", "`subspace`, `wgan`, `wgan-gp`, `dcgan` or `file.py:function`."
    )
    gan_steps: int = _key(2000, "DP steps of each site's critic.", ge=1, le=10_000_000)
    gan_sample_rate: float = _key(
        0.02, "The share of a site's pool in one such step.", ge=1e-5, le=1
    )
    candidates: int = _key(
        10_000, "Latent vectors to choose from, over all sites.", ge=1, le=1_000_000
    )
    search: Literal["ranking", "lso", "batch-lso"] = _key(
        "ranking", "Rank the candidates, or move their latent vectors, singly or as a batch."
    )
    search_steps: int = _key(6, "Steps of gradient ascent on a latent vector.", ge=1, le=10_000)
    soft_labels: bool = _key(True, "Learn a synthetic image's probabilities, not one class.")
    unlabelled: int = _key(
        4000, "Candidates that the sites show at first, with no labels, in all.", ge=50, le=100_000
    )
    semi_supervised: bool = _key(False, "Also train on those, under the classifier's guesses.")
    classifier_steps: int = _key(
        60, "Steps that retrain the public classifier in a round.", ge=1, le=1_000_000
    )
    balance: float = _key(
        0.13,
        "How far predictions from features lean towards rare classes. 0 leaves the model as it "
        "was trained.",
        ge=0,
        le=1,
    )

    privacy: Literal["record", "client", "off"] = _key(
        "record", "What ε protects: one record, a site's whole data, or nothing."
    )
    unit: Literal["auto", "record", "patient"] = _key(
        "auto",
        "With `patient`, each person is one record in the pools, so ε is for the person. `auto`: "
        "`patient` if the data has that column.",
    )
    epsilon: float = _key(8.0, "The budget for the whole run.", ge=0.01, le=1000)
    delta: float = _key(1e-5, "The δ that goes with ε.", ge=1e-12, le=0.1)
    noise_multiplier: float = _key(
        0.0, "Fixes the noise of training. 0: calibrated to `epsilon`.", ge=0, le=1e4
    )
    max_grad_norm: float = _key(0.4, "The clipping norm.", ge=1e-6, le=1e4)
    statistics_share: float = _key(
        0.4, "The share of the budget, as μ², spent on pool statistics.", ge=0.001, le=0.99
    )
    honest_clients: int = _key(
        0, "How many sites' noise ε counts on. 0: all but one, and at least one.", ge=0
    )
    insecure_noise_seed: int = _key(
        -1, "From 0 up, fixes the noise, for tests. Such a run has no ε.", ge=-1, lt=2**63
    )

    seed: int = _key(
        0, "Fixes the partition, the initial model and the selectors' draws.", ge=0, lt=2**63
    )
    device: Literal["auto", "cpu", "cuda"] = _key("auto", "`auto` uses CUDA where it exists.")
    dropout_rate: float = _key(
        0.0, "Simulates faults: the chance that a site drops out of a sum.", ge=0, lt=1
    )
    timeout: float = _key(600.0, "Seconds to wait for a site's answer.", ge=1, le=1e6)

    @field_validator("*", mode="before")
    @classmethod
    def _is_plain(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool) and cls.model_fields[info.field_name].annotation is not bool:
            raise ValueError("true and false are no values for this key")
        if isinstance(value, str) and "\0" in value:
            raise ValueError("should be plain text")
        return str(value) if isinstance(value, Path) else value

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        faults = {
            f"honest-clients: {self.honest_clients} is more than the {self.clients} clients": (
                self.honest_clients > self.clients
            ),
            "queries-per-round and initial-labels are both 0: there would be no labels": (
                self.queries_per_round + self.initial_labels == 0
            ),
            "image-shape: give channels (1 or 3), height and width, as 1,28,28": (
                len(self.image_shape) not in (0, 3) or self.image_shape[:1] not in ((), (1,), (3,))
            ),
            "classes: give two or more names, all different": (
                self.classes and len(set(self.classes) - {""}) < max(2, len(self.classes))
            ),
            "batch-size: so small that the run would take over 10,000,000 local steps": (
                self.batch_size
                and self.rounds * self.local_epochs * self.site_labels(self.rounds)
                > 1e7 * self.batch_size
            ),
            "column-centres and column-spreads: give one of each for each of `columns`": (
                {len(self.column_centres), len(self.column_spreads)}
                not in ({0}, {len(self.columns)})
            ),
            "column-spreads: must be above 0": min(self.column_spreads, default=1) <= 0,
            "columns: give names that all differ": len(set(self.columns)) < len(self.columns),
            "pixel-std: must be at least 0.001": min(self.pixel_std, default=0) < 1e-3,
            f"encoder: model {self.model} reads images, so it needs pixels or auto": (
                self.model in ("cnn", "resnet18") and self.encoder not in ("auto", "pixels")
            ),
            "augment: needs a model on pixels, such as cnn": self.augment and not self.reads_images,
            f"oracle-model: is given, but oracle is {self.oracle}": (
                self.oracle_model and self.oracle in ("labels", "human")
            ),
        }  # fmt: skip
        faults |= self._synthetic_faults() if self.mode == "synthetic" else self._federated_faults()
        for fault, found in faults.items():
            if found:
                raise ValueError(fault)
        return self

    def _federated_faults(self) -> dict[str, Any]:
        return self._unread("generator", "gan-networks", "search", "semi-supervised") | {
            "ensemble: linear members would all learn alike in federated mode; use mlp": (
                self.ensemble > 1 and self.model == "linear"
            )
        }

    def _synthetic_faults(self) -> dict[str, Any]:
        generators, networks = ("mixture", "gan", "real"), ("subspace", "wgan", "wgan-gp", "dcgan")
        labels = self.labels
        return self._unread("augment", "local-epochs", "batch-size", "all-labels") | {
            f"generator: should be {', '.join(generators)} or file.py:function": (
                self.generator not in generators and ":" not in self.generator
            ),
            f"gan-networks: should be {', '.join(networks)} or file.py:function": (
                self.gan_networks not in networks and ":" not in self.gan_networks
            ),
            "privacy: client cannot go with synthetic mode": self.privacy == "client",
            "oracle: synthetic images have no hidden labels; use model": self.oracle == "labels",
            "generator: real images have no ε, so they need privacy = off": (
                self.generator == "real" and self.privacy != "off"
            ),
            "search: real images have no latent vector; use ranking": (
                self.generator == "real" and self.search != "ranking"
            ),
            "noise-multiplier: fixes a GAN's noise, and this run trains none": (
                self.noise_multiplier and self.generator not in ("gan", "real")
            ),
            f"candidates: {self.candidates} are fewer than the {labels} labels": (
                self.candidates < labels
            ),
        }

    def _unread(self, *keys: str) -> dict[str, Any]:
        values = self.model_dump()
        return {
            f"{key}: has no effect in {self.mode} mode": values[key] != KEYS[key].default
            for key in keys
        }

    @property
    def honest(self) -> int:
        return self.honest_clients or max(1, self.clients - 1)

    @property
    def shares_noise(self) -> bool:
        """One clipped step a round, summed before anyone uses it, as against local training."""
        return self.local_epochs == 1 and self.batch_size == 0 and self.privacy != "client"

    @property
    def reads_images(self) -> bool:
        """Whether the model takes images, as against features."""
        own = ":" in self.model
        return self.model in ("cnn", "resnet18") or (own and self.encoder == "pixels")

    @property
    def protects(self) -> str:
        """The privacy unit: `record`, `patient` or `client`."""
        return "patient" if (self.privacy, self.unit) == ("record", "patient") else self.privacy

    @property
    def needs_holdout(self) -> bool:
        return self.evaluate == "holdout" or (self.oracle == "model" and not self.oracle_model)

    @property
    def trains_gan(self) -> bool:
        return self.mode == "synthetic" and self.generator == "gan"

    @property
    def has_guarantee(self) -> bool:
        return self.privacy != "off" and self.insecure_noise_seed < 0

    @property
    def may_stop_early(self) -> bool:
        return bool(self.target_accuracy or self.patience)

    @property
    def counts_labels(self) -> bool:
        """Whether an update ends with a count: a person's earlier labels are beyond the plan."""
        return self.oracle == "human" and self.shares_noise

    @property
    def labels(self) -> int:
        """Labels that the plan gives all the sites by the end."""
        return self.clients * self.site_labels(self.rounds)

    def site_labels(self, round: int) -> int:
        """Labels that the plan gives one site by the end of a round."""
        return self.initial_labels + self.queries_per_round * round

    def replace(self, **keys: Any) -> Config:
        return parse(self.model_dump() | _hyphenated(keys))


KEYS = {field.alias or name: field for name, field in Config.model_fields.items()}


def _hyphenated(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key.strip().replace("_", "-"): value for key, value in keys.items()}


def parse(keys: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(_hyphenated(keys))
    except ValidationError as error:
        raise BadInput("\n".join(map(_explain, error.errors()))) from None


def _explain(error: Mapping[str, Any]) -> str:
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if not error["loc"]:
        return cause
    key = error["loc"][0]
    if error["type"] == "extra_forbidden":
        near = difflib.get_close_matches(key, KEYS, n=1)
        return f"{key}: no such key" + (f"; did you mean {near[0]}?" if near else "")
    return f"{key}: {cause}, not {error['input']!r}"


def read(file: Path | str | None, overrides: Mapping[str, Any]) -> Config:
    """The keys of a TOML file, if one is given, with `overrides` on top."""
    try:
        keys = tomllib.loads(Path(file).expanduser().read_text("utf-8-sig")) if file else {}
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None
    except ValueError as error:
        raise BadInput(f"{file}: not valid TOML in UTF-8: {error}") from None
    return parse(_hyphenated(keys) | _hyphenated(overrides))
