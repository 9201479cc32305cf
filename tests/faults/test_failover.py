"""Redis fails over, and the old primary stays up as a replica."""

import pytest

from daimon.schemas.errors import InvalidSettings
from daimon.state.redis.address import sentinel_address
from daimon.state.redis.connections import connect_reader
from tests.faults import faults
from tests.faults.audit import Findings
from tests.faults.failover import MovingAddress, Sentinels
from tests.faults.rig import Rig


def audit_with_advice(rig):
    advised = rig.witness.ticks_advised()
    rig.until(lambda: rig.witness.ticks_advised() > advised, "advice from the new primary")
    return rig.audit()


def test_workers_and_clients_leave_an_old_primary(own_stack, tmp_path):
    with MovingAddress(own_stack.up(), tmp_path / "redis") as pair, Rig(pair, tmp_path) as rig:
        faults.fail_over_redis(rig)
        rig.recover()
        # Reads from this one succeed, and never show anything new.
        faults.fail_over_redis(rig, follows=False)
        rig.redis.connection_pool.disconnect()
        rig.recover()

        assert audit_with_advice(rig) == Findings()


def test_workers_and_clients_follow_the_sentinels(own_stack, tmp_path):
    with Sentinels(own_stack.up(), tmp_path / "redis") as pair, Rig(pair, tmp_path) as rig:
        faults.fail_over_redis(rig)
        rig.recover()

        assert audit_with_advice(rig) == Findings()


def test_a_sentinel_url_keeps_the_two_passwords_apart():
    url = "rediss+sentinel://me:a%2Fb@one,[::1]:7/fleet/3?sentinel_password=c&ssl_ca_certs=ca.pem"
    tls = {"ssl": True, "ssl_ca_certs": "ca.pem"}

    assert sentinel_address(url) == (
        [("one", 26379), ("::1", 7)],
        "fleet",
        tls | {"username": None, "password": "c"},
        tls | {"username": "me", "password": "a/b", "db": 3},
    )


@pytest.mark.parametrize("rest", ["127.0.0.1", "/fleet", "127.0.0.1:x/fleet", "127.0.0.1,/fleet"])
def test_a_malformed_sentinel_url_is_refused(rest):
    with pytest.raises(InvalidSettings, match="must be a URL"):
        connect_reader(f"redis+sentinel://{rest}", 1)
