"""Writes VERSION.tar.xz, with a small pickle of each kind of result, as a release of likreg makes it.

    git archive RELEASE likreg -o likreg.zip
    python -c 'import sys; sys.path.insert(0, "likreg.zip"); exec(sys.stdin.read())' < make_pickles.py

cloudpickle saves the file name of each function. Those of a zip file and of `exec` hold no absolute path.
"""

import io
import pickle
import tarfile

import likreg as lr
from likreg.sklearn import Regressor


@lr.family(mu="positive", mean=lambda mu: mu)
def counts(y, mu):
    return lr.dist.poisson.logpdf(y, mu)


if __name__ == "__main__":
    table = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 0, 2, 4, 3, 7]}
    X = [[x] for x in table["x"]]
    results = {
        "fit": lr.fit("y ~ x", table, "poisson"),
        "bootstrap": lr.ols("y ~ x", table).bootstrap(3, kind="wild", seed=1),
        "best_subset": lr.best_subset("y ~ x", table),
        "mle_vs_ols": lr.mle_vs_ols("y ~ x", table),
        "sklearn_builtin": Regressor("poisson").fit(X, table["y"]),
        "sklearn_custom": Regressor(counts).fit(X, table["y"]),
    }
    with tarfile.open(f"{lr.__version__}.tar.xz", "w:xz") as archive:
        for name, result in results.items():
            saved, member = pickle.dumps(result), tarfile.TarInfo(name)
            member.size = len(saved)
            archive.addfile(member, io.BytesIO(saved))
