from daimon.state.warehouse import tail
from tests.server.serving import outcome, swings


def test_a_subscription_does_not_time_out_in_other_golems_history(embedded, monkeypatch):
    monkeypatch.setattr(tail, "_PAGE_ITEMS", 10)
    embedded.publish([*swings("busy"), outcome("quiet")])
    heard = embedded.subscribe("quiet", types="DaimonAppraisal", from_start=True, timeout=0)
    assert [output.tick for output in heard] == [1]
