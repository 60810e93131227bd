"""A backward pass reuses the counts that its own microbatch's forward pass has read."""

from staged_mixture import assert_staged_mixture_trains


def test_each_microbatch_keeps_its_routing():
    assert_staged_mixture_trains()
