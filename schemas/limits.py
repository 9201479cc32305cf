"""What is refused for its size. Each is a promise: a release may raise one, never lower it."""

RECORD_BYTES = 256 * 1024
#: Of a refused record. Just under what Kafka takes by default.
KEPT_BYTES = 1_000_000
REPLY_BYTES = 8 * 1024 * 1024
NESTING = 32
NAME_LENGTH = 256
TEXT_LENGTH = 32_768
TRAITS = 64
PARAMS = 64
VECTOR_LENGTH = 4_096
#: Anything less counts as zero.
LEAST_PRICE = 1e-30
ASSETS_PER_GOLEM = 2_000
#: Of one golem's holdings that name the same underlying.
LEGS = 32
#: Assets with a price feed in one scope: the fleet, or one clade.
ASSETS_PER_SCOPE = 50_000
#: Of one golem at once. Beyond it, the run that has been idle longest is forgotten.
OPEN_RUNS = 1_000
#: What is kept of a call's error.
ERROR_LENGTH = 200
CLADE_SIZE = 10_000
FUTURE_MS = 5 * 60_000
#: How many of a golem's ids, and of a feed's prices, are kept to recognise repeats.
REPEAT_WINDOW = 1_000
#: Beyond that, the latest of a whole clade or lone golem, whichever golems or feeds they were for.
SHARED_REPEAT_WINDOW = 25_000
#: A subscriber's group, which names a file and a consumer group.
GROUP_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$(?!\n)"
#: Of JSON-RPC text. Far more than any call needs, and far less than would exhaust Python's stack.
RPC_NESTING = 256
