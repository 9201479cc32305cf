"""The command that serves the Model Context Protocol."""

from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec

from daimon.cli.common import Args, Commands, client, is_remote, load
from daimon.schemas.errors import DaimonError


def register(commands: Commands) -> None:
    commands.add("mcp", mcp).add_argument(
        "--write", action="store_true", help="also offer the tools that change golems"
    )


def mcp(args: Args) -> None:
    """Offer Daimon to an assistant as MCP tools, on standard input and output.

    No tool changes a golem unless --write is given.
    """
    if find_spec("mcp") is None:
        raise DaimonError("this command needs an extra: pip install 'golem-daimon[mcp]'")
    from daimon.adapters._mcp import DaimonServer, in_turn

    config, _ = load(args)
    connect = partial(client, args, must_exist=not args.write)
    with connect() as daimon:  # A mistyped folder is an error now, not at the first call.
        # An embedded folder has one writer, so it is held for a call and not for the session.
        locks = args.write and not is_remote(config)
        borrow = in_turn(connect) if locks else lambda: nullcontext(daimon)
        DaimonServer(borrow, daimon._settings, write=args.write).run("stdio")
