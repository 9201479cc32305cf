"""The command that briefs a golem."""

from daimon.cli.common import Args, Commands, client, print_json, warn


def register(commands: Commands) -> None:
    flag = commands.add("brief", brief).add_argument
    flag("golem")
    flag("query", nargs="?", help="what it is about to do, or was asked")
    flag("--event", action="append", default=[], metavar="JSON", help="to publish; may be repeated")
    flag("--situation", action="append", metavar="TRAIT", help="may be repeated")
    flag("--tool", help="about to be called")
    flag("--asset", help="about to be traded")
    flag("--side", choices=("long", "short"))
    flag("--run")
    flag("--tokens", type=int, default=500, help="the most that the text may take (500)")
    flag("--memories", type=int, default=5, help="the most to include (5)")
    flag("--at", metavar="TIME", help="as of this time")
    flag("--peek", action="store_true", help="leave no trace of asking")


def brief(args: Args) -> int:
    """Publish what just happened, and print what is most worth putting in the next prompt."""
    names = ("situation", "tool", "asset", "side", "run", "tokens", "memories", "at", "peek")
    options = {name: getattr(args, name) for name in names}
    with client(args, must_exist=not args.event) as daimon:
        briefing = daimon.brief(args.golem, args.query, args.event, **options)
    for note in briefing.notes:
        warn(note)
    print_json(briefing) if args.json else print(briefing.text)
    return 0 if briefing.delivered else 1
