"""The real command against hosts that are slow, busy and drop connections. It is killed once."""

import signal
import subprocess
import sys
import time
from contextlib import suppress

from loopback import Loopback, unreachable_url

from rehearsal import hosts
from rest_repro import read_results
from rest_repro._presets import read_preset
from rest_repro.models._copies import TIMM_COPIES

SLOW_SECONDS = 6
MODELS_BEFORE_THE_KILL = 4


def rehearse(scratch, *, host_down):
    with Loopback() as server, unreachable_url() as nowhere:
        program = hosts.copy_program(scratch / "program")
        hosts.serve_weights(server, program, scratch / "cache", nowhere if host_down else None)
        hosts.serve_images(server, program)
        planned = _misbehave(server)

        def start():
            command = [sys.executable, "-m", "rest_repro", *hosts.overrides(scratch), "strict=true"]
            return subprocess.Popen(command, cwd=program, env=hosts.environment(server, scratch))

        with start() as first:
            while (
                first.poll() is None
                and len({one.parent for one in _shards(scratch)}) < MODELS_BEFORE_THE_KILL
            ):
                time.sleep(0.1)
            first.kill()
        kept, before = _shards(scratch), len(server.requests)
        print("\nKilled. The same command again:\n", flush=True)
        with start() as second:
            try:
                second.wait()
            finally:
                second.kill()
    unmet = sum(len(one.statuses) + len(one.cuts) + len(one.delays) for one in server.files.values())
    cells = _measured_cells(scratch / "out")
    entries = [entry for hub in hosts.HUBS for entry in read_preset("hub", hub)["models"]]
    expected = sum(entry["model"].partition(":")[2] in TIMM_COPIES for entry in entries) if host_down else 0
    copies = _from_copies(scratch / "out")
    wanted = len(hosts.HUBS) * len(hosts.TARGETS) * len(read_preset("metrics", "table1")["names"])
    return {
        f"the run met all {planned} faults ({planned - unmet})": not unmet,
        "the first run was killed in the middle": first.returncode == -signal.SIGKILL,
        "the second kept its features": kept <= _shards(scratch),
        "and fetched no weights again": not any(
            path.startswith(("models/", "timm/")) for path, _ in server.requests[before:]
        ),
        f"{expected} models of the two hubs came from timm's copies ({copies})": copies == expected,
        f"Table 1 has all {wanted} cells ({cells})": second.returncode == 0 and cells == wanted,
    }


def _misbehave(server):
    """Give every file that the run needs one of the faults, in turn. Returns their number."""
    unused = ("cifar-10", f"revision/{hosts.tiny_sets.COMMIT}")
    files = [served for path, served in server.files.items() if not any(part in path for part in unused)]
    for turn, served in enumerate(files):
        if turn % 4 == 0:
            served.statuses, served.error_headers = [429], {"Retry-After": "1"}
        elif turn % 4 == 1:
            served.statuses = [503, 503]
        elif turn % 4 == 2:
            served.cuts = [len(served.content) // 3, 1]
        else:
            served.delays = [SLOW_SECONDS]
    return sum(len(one.statuses) + len(one.cuts) + len(one.delays) for one in files)


def _shards(scratch):
    return {one for one in scratch.glob("cache/*/features/*/*.entry") if one.stem != "card"}


def _measured_cells(folder):
    """Those with a tau over the whole hub."""
    with suppress(ValueError):
        results = read_results(folder)
        sizes = {name: len(hub.models) for name, hub in results.record.hubs.items()}
        rows = results.agreement[results.agreement["origin"] == "measured"]
        return len(rows[rows["models"] == rows["hub"].map(sizes)].groupby(["hub", "target", "metric"]))
    return 0


def _from_copies(folder):
    with suppress(ValueError):
        hubs = read_results(folder).record.models.values()
        return sum(card.weights_from.startswith("hf:timm/") for cards in hubs for card in cards.values())
    return None
