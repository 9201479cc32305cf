"""`daimon eval` on many series at once."""

from statistics import fmean

import pytest
from pytest import approx

from tests.evaluation.support import price_file, walk


@pytest.fixture
def panel(tmp_path):
    for seed, name in enumerate(["coins/AAA", "coins/BBB", "shares/AAA"]):
        prices = walk(60, seed)
        prices[40:] *= 0.6
        price_file(tmp_path / "panel" / f"{name}.csv", prices)
    return tmp_path / "panel"


def test_series_are_averaged_within_groups_and_then_groups_equally(result, panel):
    found = result(panel)
    alone = [result(series["file"]) for series in found["series"]]
    assert [series["report"] for series in found["series"]] == alone
    first, second, third = (report["sizing"]["tail_ratio"]["value"] for report in alone)
    assert len({first, second, third}) == 3
    assert found["groups"]["coins"]["tail_ratio"] == approx(fmean([first, second]))
    assert found["overall"]["tail_ratio"] == approx(fmean([fmean([first, second]), third]))


def test_the_text_leads_with_the_worst_days_and_admits_short_series(command, panel):
    code, out, err = command(panel)
    assert (code, err) == (0, "")
    assert out.index("The worst days") < out.index("The drawdown") < out.index("Sharpe differed")
    assert "Too short to tell" in out


def test_short_series_are_not_averaged_with_long_ones(result, panel):
    price_file(panel / "coins/LONG.csv", walk(100))
    found = result(panel)
    assert len(found["series"]) == 4
    assert found["groups"] == result(panel / "coins")["groups"]
    long = result(panel / "coins/LONG.csv")["sizing"]
    assert found["overall"]["tail_ratio"] == long["tail_ratio"]["value"]


def test_other_files_in_a_folder_are_named_and_left_out(command, result, panel):
    (panel / "README.md").write_text("# Prices\n\nFrom an exchange.\n")
    (panel / ".DS_Store").write_bytes(b"\0\1")
    price_file(panel / "coins/NEW.csv", [1, 2])
    assert sorted(result("panel")["left_out"]) == ["panel/README.md", "panel/coins/NEW.csv"]
    assert "NEW.csv: left out: an evaluation needs at least 3 prices" in command(panel)[2]


def test_a_price_that_never_fell_has_no_ratio_and_spoils_no_mean(result, panel):
    before = result(panel)["overall"]["drawdown_ratio"]
    price_file(panel / "FLAT.csv", [5] * 30)
    found = result(panel)
    assert found["groups"]["panel"]["drawdown_ratio"] is None
    assert found["overall"]["drawdown_ratio"] == before


def test_a_linked_folder_is_a_group_and_a_loop_of_links_ends(result, panel):
    price_file(panel.parent / "elsewhere/CCC.csv", walk(30))
    (panel / "linked").symlink_to(panel.parent / "elsewhere")
    (panel / "coins/back").symlink_to(panel)
    assert list(result(panel)["groups"]) == ["coins", "linked", "shares"]


def test_several_paths_may_stand_either_side_of_a_flag(result, panel):
    found = result(panel / "coins", "--seed", "1", panel / "shares/AAA.csv", panel / "coins")
    assert [series["group"] for series in found["series"]] == ["coins", "coins", "shares"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["empty"], "has no files"),
        (["panel", "missing.csv"], "missing.csv: No such file"),
        (["panel", "--warmup", "99"], "no file there has a price history"),
        (["panel", "--chart", "out.svg"], "--chart"),
    ],
)
def test_bad_input_names_its_cause(command, panel, args, cause):
    (panel.parent / "empty").mkdir()
    code, _, err = command(*args)
    assert code == 2
    assert cause in err
