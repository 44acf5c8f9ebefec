"""`make rehearsal` and `make rehearsal-sizes`."""

import argparse
import sys
import tempfile
from pathlib import Path

from rehearsal import faults, sizes
from rehearsal.hosts import MARK

parser = argparse.ArgumentParser(prog="rehearsal")
parser.add_argument("mode", choices=("faults", "sizes"))
parser.add_argument("--every-cell", action="store_true", help="sizes: score all 231 cells, which takes hours")
parser.add_argument("--host-down", action="store_true", help="faults: take what timm has from its copies")
arguments = parser.parse_args()

print(MARK, flush=True)
Path("outputs").mkdir(exist_ok=True)
# The result folder goes with the rest, so that nobody can take it for a result.
with tempfile.TemporaryDirectory(prefix="rehearsal-", dir="outputs") as folder:
    scratch = Path(folder).resolve()
    checks = (
        faults.rehearse(scratch, host_down=arguments.host_down)
        if arguments.mode == "faults"
        else sizes.rehearse(scratch, every_cell=arguments.every_cell)
    )
for claim, holds in checks.items():
    print(f"{'yes' if holds else 'NO ':<5}{claim}")
print(MARK)
sys.exit(not all(checks.values()))
