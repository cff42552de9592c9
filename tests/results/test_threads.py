"""Fits in several threads at once."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import likreg as lr
from likreg.numerics.threads import quiet_blas

CREDIT = lr.datasets.credit()


def test_threads():
    def errors(start):
        fit = lr.fit("Cards ~ Age + Limit", CREDIT[start:], "poisson", link="sqrt")
        assert jnp.ones(1).dtype == np.float32
        return fit.with_cov("HC1").se.to_numpy()

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(
            list(pool.map(errors, range(12))), list(map(errors, range(12))), rtol=1e-12, equal_nan=False
        )


def test_overlapping_work_in_two_threads_restores_blas():
    entered, may_leave = threading.Event(), threading.Event()

    def second():
        with quiet_blas():
            entered.set()
            may_leave.wait()

    before, thread = threadpool_info(), threading.Thread(target=second)
    with quiet_blas():
        thread.start()
        entered.wait()
    may_leave.set()
    thread.join()
    assert threadpool_info() == before


@pytest.mark.parametrize("start", ["threading.Thread(target=late).start()", "atexit.register(late)"])
def test_a_large_fit_after_the_main_thread_has_ended(start):
    code = f"""if True:
        import atexit, threading
        import numpy as np, likreg as lr
        def late():
            if threading.current_thread() is not threading.main_thread():
                threading.main_thread().join()
            print(lr.fit("y ~ 1", {{"y": np.arange(50_000) % 3}}, "poisson").predict().round(3).iloc[0])
        {start}"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == "1.0", done.stderr
