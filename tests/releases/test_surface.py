from tests.releases import surface
from tests.releases.frozen import V1


def test_everything_that_the_first_release_offered_is_still_there(tmp_path):
    released = set((V1 / "surface.txt").read_text().splitlines())
    assert len(released) > 3_000
    merged = ("appraisal", "contagion", "intake", "mood")  # CHANGELOG.md has the upgrade step.
    assert sorted(released - surface.facts(tmp_path)) == [
        f"command daimon worker <roles> {role}" for role in merged
    ]
