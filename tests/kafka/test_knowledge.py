"""Knowledge that is shared with a clade is stored once, however many golems hear it."""

LISTENERS = 300
TEXT = " ".join(f"word{number}" for number in range(3_000))


def test_redis_keeps_one_copy_of_what_a_clade_has_heard(fleet):
    fleet.start("all", DAIMON_MEMORY_MODEL="none")
    with fleet.connect() as daimon, fleet.stack.open_redis() as redis:

        def stored():
            """Every checkpoint and view, once each stage has committed."""
            daimon.flush()
            fleet.cli("status", "--wait")
            found = []
            for key in redis.scan_iter(f"{fleet.prefix}:*", count=10_000):
                is_hash = redis.type(key) == b"hash"
                found += redis.hvals(key) if is_hash else [redis.get(key) or b""]
            return b"".join(found)

        daimon.publish({"type": "mortality.born", "golem": f"a/g{n}"} for n in range(LISTENERS + 1))
        before = stored()
        knowledge = {"type": "strategy.knowledge", "golem": "a/g0", "valence": 0.5, "text": TEXT}
        daimon.publish([knowledge] * 2)
        after = stored()

        assert after.count(TEXT[:100].encode()) == 1
        assert len(after) - len(before) < len(TEXT) + 1_000 * LISTENERS
        assert [memory.text for memory in daimon.memories(f"a/g{LISTENERS}")] == [TEXT]
