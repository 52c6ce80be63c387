"""What `xdist_bridge` assumes beyond xdist's documentation."""

import inspect

from xdist.scheduler import LoadScopeScheduling, Scheduling

from pytest_zicato.distributed.backend import XdistBackend


def test_our_scheduler_takes_every_call_of_the_protocol():
    members = {name: value for name, value in vars(Scheduling).items() if not name.startswith("_")}
    assert len(members) >= 10
    for name, member in members.items():
        ours = getattr(XdistBackend, name)
        if callable(member):
            inspect.signature(ours).bind(*inspect.signature(member).parameters)


def test_shares_are_dealt_by_the_method_that_we_override():
    assert "self._split_scope(nodeid)" in inspect.getsource(LoadScopeScheduling.schedule)


def test_a_missing_wake_up_call_is_named(lab):
    lab.write("conftest.py", "from xdist.workermanage import *\ndel WorkerController.notify_inproc")
    assert "has no WorkerController.notify_inproc" in lab.refused("-n", "1")


def test_an_item_looked_up_too_early_is_named_and_does_not_hang(lab):
    lab.write(
        "conftest.py",
        """
        from pytest_zicato.xdist_bridge import _Worker

        # What a lookup gives if it comes before the order.
        _Worker.resolve = lambda self, ticket: self._units.placeholder
        """,
    )
    assert "no longer looks an item up" in lab.refused("-n", "1")
