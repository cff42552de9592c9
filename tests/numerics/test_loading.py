import gc
import weakref

from likreg.numerics.loading import without_collection


class Cycle:
    def __init__(self):
        self.itself = self


def test_what_is_made_while_loading_can_still_be_collected():
    with without_collection():
        made = [Cycle() for _ in range(20_000)]
    last = weakref.ref(made[-1])
    del made
    gc.collect()
    assert gc.isenabled()
    assert last() is None


def test_what_the_user_has_frozen_stays_frozen():
    gc.freeze()
    try:
        frozen = gc.get_freeze_count()
        with without_collection():
            made = [Cycle() for _ in range(20_000)]
        assert frozen / 2 < gc.get_freeze_count() < frozen + len(made)
    finally:
        gc.unfreeze()
