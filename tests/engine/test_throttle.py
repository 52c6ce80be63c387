"""Lowering the number of runs in flight while a provider refuses calls."""

from zicato.engine.throttle import Throttle


def test_the_throttle_halves_once_for_a_wave_and_then_recovers():
    throttle = Throttle(32)
    assert sum(throttle.note(True, 0) for _ in range(32)) == 1
    assert throttle.limit == 16
    for number in range(200):
        throttle.note(number % 10 == 0, throttle.cuts)
    assert throttle.limit == 32
