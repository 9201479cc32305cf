from daimon.cli.common import Commands


def register(commands: Commands) -> None:
    pass
