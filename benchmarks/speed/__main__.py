"""Times fl-al and its peers in turns, and writes the medians to build/speed.csv."""

import argparse
import csv
from importlib import import_module
from pathlib import Path

import torch

from .timing import DEVICE, LEAST_TURNS, medians, settle_allocator

GROUPS = {
    "dp-step": "dp_step:cases",
    "secure-sum": "secure_sum:cases",
    "selectors": "selection:cases",
    "run": "runs:single",
    "compare": "runs:comparison",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}")
    parser.add_argument("--turns", type=int, default=LEAST_TURNS, help="at least, if time allows")
    parser.add_argument("--out", type=Path, default=Path("build/speed.csv"))
    options = parser.parse_args()
    if unknown := set(options.groups) - GROUPS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(GROUPS)}")
    if options.turns < 1:
        parser.error("--turns must be 1 or more")

    settle_allocator()
    print(f"{DEVICE.type}, {torch.get_num_threads()} threads", flush=True)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with options.out.open("w", 1, newline="") as file:
        table = csv.writer(file)
        table.writerow(["group", "case", "our_seconds", "peer_seconds"])
        for group in options.groups or GROUPS:
            module, function = GROUPS[group].split(":")
            for case in getattr(import_module(f".{module}", __package__), function)():
                ours, peer = medians(case.ours, case.peer, least=options.turns)
                peer *= case.peer_scale
                table.writerow([group, case.name, f"{ours:.4g}", f"{peer:.4g}"])
                times = f"{ours:9.4g} s {peer:9.4g} s {peer / ours:6.1f}x"
                print(f"{group:11}{case.name:20}{times}  {case.note}", flush=True)


if __name__ == "__main__":
    main()
