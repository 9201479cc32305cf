"""OTLP's JSON, as exporters write it."""

START_NS = 1_704_067_200 * 10**9
SECRET = "hunter2"


def attributes(values):
    kinds = {str: "stringValue", bool: "boolValue", int: "intValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in values.items()]


def span(number, values, *, trace=1, parent=99, **fields):
    """It ends `number` seconds after the start."""
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "work",
        "startTimeUnixNano": str(START_NS + number * 10**9 - 250_000_000),
        "endTimeUnixNano": str(START_NS + number * 10**9),
        "attributes": attributes(values),
        **fields,
    }


def tool_span(number, tool="search", values=None, **fields):
    call = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": f'{{"password": "{SECRET}"}}',
        "gen_ai.tool.call.result": f"the password is {SECRET}",
    }
    return span(number, call | (values or {}), **fields)


def root_span(values=None, **fields):
    return span(99, values or {}, parent=None, **fields)


def request(*spans, resource=None):
    values = {"service.name": "shop"} | (resource or {})
    group = {"resource": {"attributes": attributes(values)}, "scopeSpans": [{"spans": spans}]}
    return {"resourceSpans": [group]}
