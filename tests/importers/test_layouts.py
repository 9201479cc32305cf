import json
import re
import tomllib

import pytest

from daimon.cli import main
from daimon.configuration import read_toml
from daimon.importers.tables.layout import ROLES, Layout, check_layouts
from daimon.schemas.errors import InvalidSettings
from tests.paths import ROOT

PAGE = (ROOT / "docs/files.md").read_text(encoding="utf-8")
[EXAMPLE] = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
STATEMENT = """\
Valuta;Wertpapier;Art;Stück;Kurs;Provision;Börsengebühr
01.04.2024 10:00;FDAX;K;1;18000,0;2,0;0,5
02.04.2024 10:00;FDAX;Storno;1;1,0;0;0
03.04.2024 10:00;FDAX;V;1;18010,0;2,0;0,5
"""


def test_the_layout_in_the_docs_reads_its_brokers_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(STATEMENT, encoding="utf-8")
    assert main(["convert", "a.csv", "--capital", "1000"]) == 2
    assert "[layouts.NAME]" in capfd.readouterr().err

    (tmp_path / "daimon.toml").write_text(EXAMPLE, encoding="utf-8")
    assert main(["convert", "a.csv", "--capital", "1000"]) == 0
    out, err = capfd.readouterr()
    event = json.loads(out)
    assert (event["pnl_pct"], event["ts"]) == (24.5, "2024-04-03T08:00:00Z")
    assert "read 1 trade, 1 winner, net profit 245.00; left out 1 row" in err.splitlines()[-1]


def test_the_docs_explain_every_key_and_role():
    assert [name for name in (*Layout.__struct_fields__, *ROLES) if f"`{name}`" not in PAGE] == []


def test_a_users_layout_comes_before_a_built_in_one(reader):
    content = "ContractName,EnteredAt,ExitedAt,PnL,Fees\nX,2024-04-15,2024-04-16,10,1\n"
    own = check_layouts({"mine": {"match": ["ExitedAt"], "costs": "included"}})
    assert reader.trades(content) == [(9, None)]
    assert reader.trades(content, layouts=own) == [(10, None)]


def test_a_declared_column_replaces_one_of_a_usual_name(reader):
    content = "date,close,Settle (USD),Settle (EUR)\n2024-04-15,1,2,3\n"
    own = check_layouts({"mine": {"columns": {"close": "Settle (EUR)"}}})
    assert reader.field("price", content, layouts=own) == [3]
    assert reader.field("price", content, layouts=own, price_column="close") == [1]


def test_a_sources_order_of_dates_yields_to_the_dates(reader):
    header = "ContractName,EnteredAt,ExitedAt,PnL\n"
    assert reader.field("ts", header + "X,,04/05/2024,1", capital=1) == ["2024-04-05T00:00:00Z"]
    assert reader.field("ts", header + "X,,14/05/2024,1", capital=1) == ["2024-05-14T00:00:00Z"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('colums = { time = "t" }', "`layouts.x.colums` is unknown; did you mean `columns`"),
        ('columns = { prise = "p" }', "`layouts.x.columns.prise` is unknown; did you mean `price`"),
        ('match = ["a"]\nkind = "orders"', "`layouts.x.kind`.*use one of fills, prices, trades"),
        ('match = ["a"]\nwords = { K = "purchase" }', "`layouts.x.words.K`.*use one of buy"),
        ('match = ["a"]\nmultipliers = { ES = 0 }', "`layouts.x.multipliers.ES`"),
        ("columns = { time = 3 }", "`layouts.x.columns.time`"),
        ('kind = "fills"', "`layouts.x` needs `match` or `columns`"),
    ],
)
def test_a_faulty_layout_is_refused_by_its_key(text, complaint):
    with pytest.raises(InvalidSettings, match=complaint):
        check_layouts({"x": tomllib.loads(text)})


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_layout_reads_the_same_however_an_editor_saved_it(tmp_path, encoding, newline):
    path = tmp_path / "daimon.toml"
    path.write_text(EXAMPLE, encoding=encoding, newline=newline)
    assert read_toml(path) == tomllib.loads(EXAMPLE)
