"""Removes or weakens each fence, evict, wait and barrier of the demos, and sees who notices.

Run it all with `python -m tests.mutants.campaign [DEMO]...`.
"""

import shutil
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import etdist
from etdist import toolchain
from etdist.api.calls import call
from etdist.api.cases import WrongResult
from etdist.examples import flow_problems, problems
from etdist.examples.problem import KERNELS
from tests.mutants.equivalents import why_equivalent
from tests.mutants.sites import MAGIC, PRELUDE, rewrite

FLOW = Path(etdist.__file__).parent / "sdk/include/etdist/flow"
SEEDS = range(20)
HARTS = 128
MOST_INSTRUCTIONS = 200_000_000

# Each is just large enough to use its buffers twice on two shires.
DEMOS = {
    "matmul": lambda: problems.tensor_matmul(144),
    "race": lambda: problems.race(HARTS, padded=True),
    "gemm": lambda: problems.gemm(130, 132, 40, shires=2),
    "attention": lambda: problems.attention(heads=8, queries=20, keys=250, splits=4),
    "exchange": lambda: problems.exchange(HARTS, rounds=5),
    "relay": lambda: problems.relay(HARTS, stages=5),
    "tree": lambda: problems.tree(2048, rounds=3),
    "lock": lambda: problems.lock(2 * HARTS),
    "pipeline": lambda: flow_problems.pipeline(256, 256, 256),
    **{
        f"splitk-{n}": lambda via=via: flow_problems.splitk(64, 128, 256, via)
        for n, via in enumerate(flow_problems.WAYS_TO_REDUCE)
    },
    "scan": lambda: flow_problems.scan(10_000),
    "migrate": lambda: flow_problems.migrate(300, levels=10),
}


def write_mutable_sources(folder):
    sites = []
    for source, target in (KERNELS, folder), (FLOW, folder / "etdist/flow"):
        shutil.copytree(source, target, dirs_exist_ok=True)
        for path in sorted(target.glob("*.[ch]*")):
            name = str(path.relative_to(folder)).removeprefix("etdist/")
            path.write_text(rewrite(name, path.read_text(), sites))
    (folder / "mutant.h").write_text(PRELUDE)
    return sites


class Demo:
    def __init__(self, device, folder, name):
        self._device, self._case = device, DEMOS[name]()
        flags = [*self._case.flags, f"-I{folder}", "-include", str(folder / "mutant.h")]
        self._elf = toolchain.compile_kernel([folder / self._case.source.name], flags)
        assert self._elf.count(MAGIC.to_bytes(8, "little")) == 1

    def fails(self, number, seeds, check=False):
        """Say how the mutant with this number goes wrong, if it does."""
        choice = number.to_bytes(8, "little", signed=True)
        kernel = self._device.load(self._elf.replace(MAGIC.to_bytes(8, "little"), choice))
        try:
            for seed in seeds:
                options = {"seed": seed, "check": check, "max_instructions": MOST_INSTRUCTIONS}
                run, outputs = call(self._device, kernel, self._case.arguments, **options)
                if run.races:
                    return f"check: {run.races[0].kind}"
                self._case.check(*outputs)
        except etdist.KernelError as error:
            return f"check: {error.run.races[0].kind}" if error.run.races else "hunt: an error"
        except WrongResult:
            return "hunt: a wrong answer"
        finally:
            kernel.free()
        return None

    def reaches(self, site):
        return bool(self.fails(-site.number, SEEDS[:1]))

    def judge(self, site):
        return self.fails(site.number, SEEDS[:1], check=True) or self.fails(site.number, SEEDS)


def main(names):
    totals = Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        etdist.Device("tiny") as tiny,
        etdist.Device() as whole,
    ):
        sites = write_mutable_sources(Path(folder))
        for name in names or DEMOS:
            demo = Demo(whole if name == "tree" else tiny, Path(folder), name)
            assert not (failure := demo.fails(0, SEEDS[:3], check=True)), f"{name}: {failure}"
            for site in filter(demo.reaches, sites):
                verdict = demo.judge(site)
                reason = why_equivalent(name, site)
                verdict = verdict or (f"equivalent: {reason}" if reason else "MISSED")
                totals[verdict.partition(":")[0]] += 1
                print(f"{name}: {site.name}\n    {verdict}", flush=True)
    caught = totals["check"] + totals["hunt"]
    print(dict(totals), f"caught {caught} of {caught + totals['MISSED']} that are not equivalent")


if __name__ == "__main__":
    warnings.simplefilter("ignore", etdist.KernelWarning)
    main(sys.argv[1:])
