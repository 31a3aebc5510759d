"""A run's plan in words, from its keys alone."""

from itertools import groupby

from fl_al.config import Config
from fl_al.preparation import check_keys
from fl_al.privacy.accountant import Release, epsilon
from fl_al.privacy.plan import plan
from fl_al.secagg.graph import threshold


def describe(config: Config) -> str:
    check_keys(config)
    least = threshold(config.clients, config.honest)
    lines = [
        f"sites: {config.clients}, rounds: {config.rounds}, selector: {config.selector}",
        f"labels: {config.labels:,} in all; at each site {config.initial_labels:,} at "
        f"first and {config.queries_per_round:,} a round",
        f"a sum opens with {least} or more sites",
    ]
    if not config.has_guarantee:
        return "\n".join([*lines, "no ε: privacy is off, or insecure-noise-seed fixes the noise"])
    releases, so_far = plan(config), list[Release]()
    lines += [
        f"ε = {epsilon(releases, config.delta)} at δ = {config.delta:g}, counting on the noise of "
        f"{config.honest} of the sites",
        "",
        f"{'release':17}{'sums':>6}{'steps':>8}{'rate':>8}  {'noise multiplier':18}{'adjacency':12}"
        f"{'ε alone':>8}{'ε so far':>10}",
    ]
    for name, group in groupby(releases, key=lambda release: release.name.rstrip("-0123456789")):
        alike = list(group)
        so_far += alike
        first, last = (f"{release.noise_multiplier:.3g}" for release in (alike[0], alike[-1]))
        lines.append(
            f"{name:17}{len(alike):6}{sum(r.steps for r in alike):8}{alike[0].sample_rate:8.3g}  "
            f"{first if first == last else f'{first} to {last}':18}{alike[0].adjacency:12}"
            f"{epsilon(alike, config.delta):8.2f}{epsilon(so_far, config.delta):10.2f}"
        )
    return "\n".join(lines)
