"""The wall time of each subcommand, start-up included, once its surrogate is trained.

python benchmarks/commands.py [WORD]    runs the lines that contain WORD

Run benchmarks/chains.py first, for its chain of HSC.
"""

import subprocess
import sys
import time
from pathlib import Path

INPUTS = Path(__file__).parents[1] / "input_yamls"
LINES = """
fit --help
examples chains/benchmarks/examples -f
check {}/sato2010_copula.yaml
check {}/lsst_y1_copula.yaml
forecast {}/../data/sato2010_25deg2/recipe.yaml chains/benchmarks/small -f
forecast {}/../data/lsst_y1/recipe.yaml chains/benchmarks/large -f
convert sato2010_25deg2 chains/benchmarks/small.sacc -f
convert lsst_y1 chains/benchmarks/lsst.sacc -f
mock {}/sato2010_copula.yaml chains/benchmarks/mock.txt -f
mock {}/hsc_y1_copula.yaml chains/benchmarks/mocks.npy --size 10000 -f
fit {}/sato2010_wmap3_copula.yaml --minos
fit {}/hsc_y1_copula.yaml --minos S8
profile {}/hsc_y1_copula.yaml S8 --points 30
profile {}/sato2010_wmap3_copula.yaml omegam w
coverage {}/sato2010_copula.yaml --toys 2000 --at Omega_dm=0.196 --at logA=3.018
coverage {}/hsc_y1_copula.yaml --toys 200 --params S8
neyman {}/sato2010_copula.yaml S8
neyman {}/sato2010_wmap3_copula.yaml w
compare {}/sato2010_copula.yaml -o chains/benchmarks/compare -f
plot chains/benchmarks/compare/copula -o chains/benchmarks/small.png -f
plot chains/benchmarks/hsc_y1_copula/chain -o chains/benchmarks/large.png -f
verify chains/benchmarks/compare/copula
verify chains/benchmarks/hsc_y1_copula/chain
"""

if __name__ == "__main__":
    scripts = Path(sys.executable).parent
    for line in LINES.strip().splitlines():
        if all(word in line for word in sys.argv[1:]):
            words = [word.format(INPUTS) for word in line.split()]
            if words[0] in ("fit", "profile", "coverage", "neyman") and words[1] != "--help":
                train = [scripts / "copula-wl", "fit", words[1], "--starts", "1"]
                subprocess.run(train, check=True, capture_output=True)
            began = time.perf_counter()
            result = subprocess.run([scripts / "copula-wl", *words], text=True, capture_output=True)
            print(
                f"| `{line.replace('{}/', '')}` | {time.perf_counter() - began:.1f} s |", flush=True
            )
            print(result.stderr if result.returncode else result.stdout, file=sys.stderr)
