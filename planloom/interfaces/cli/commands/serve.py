from planloom.interfaces.cli.invocation import Invocation, command


@command()
def serve(cli: Invocation) -> None:
    """PLACEHOLDER"""
