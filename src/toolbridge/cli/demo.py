"""`toolbridge demo`."""

import typer

app = typer.Typer()


@app.command()
def demo() -> None:
    """Watch the gateway repair a scripted model's replies.

    It needs no model, key or agent, and leaves no file behind.
    """
    import asyncio

    from toolbridge.demo.show import show
    from toolbridge.demo.stage import open_stage

    async def run() -> None:
        async with open_stage() as stage:
            await show(stage)

    asyncio.run(run())
