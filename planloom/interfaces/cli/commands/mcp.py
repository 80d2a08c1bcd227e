from planloom.interfaces.cli.invocation import Invocation, command


@command()
def mcp(cli: Invocation) -> None:
    """PLACEHOLDER"""
