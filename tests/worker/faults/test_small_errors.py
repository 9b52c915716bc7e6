"""Graphs that are wrong by less than the tolerance."""


def test_a_frozen_size_that_changes_the_output_by_little_is_not_confirmed(repo):
    line = "batch = int(x.shape[0])"
    repo.model(f"{line}\nreturn 1 + (x * 0 + batch) / 5e4")
    (fault,) = repo.script(axes={"x": {0: "batch"}}).verify().faults
    assert "at the example's size" in fault.message
    assert fault.places[0].code == line


def test_rounding_that_grows_with_the_size_is_not_blamed_on_a_frozen_number(repo):
    forward = "steps = torch.arange(x.shape[1]) * (0.1 * int(x.shape[0]))\nreturn (x.abs().cumsum(1) * 3 + steps).sin()"
    assert repo.model(forward).script(axes={"x": {1: "length"}}).verify(axes=("length=1:64",)).confirmed
