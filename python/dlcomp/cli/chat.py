"""The command `dlcomp chat`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from dlcomp import llm
from dlcomp.cli import options
from dlcomp.errors import DlcompError
from dlcomp.llm.loading import QUANTIZATIONS


@click.command()
@click.argument("source", metavar="MODEL")
@click.option("--prompt", help="Answer this, and end.")
@click.option("--system", help="A first message, which tells the model how to behave.")
@click.option("--max-tokens", default=1024, show_default=True, help="Of each answer.")
@click.option("--temperature", default=0.0, show_default=True, help="0 takes the likeliest token.")
@click.option("--top-k", type=int, help="Draw among so many of the likeliest tokens.")
@click.option("--top-p", default=1.0, help="Draw among the likeliest, up to this probability.")
@click.option("--seed", type=int, help="Makes the draws repeatable.")
@click.option("--context", type=int, help="The most tokens. Default: as the model was trained.")
@click.option("--quantize", type=click.Choice(QUANTIZATIONS), help="For Hugging Face's weights.")
@options.threads_option
def chat(
    source: str,
    prompt: str | None,
    system: str | None,
    context: int | None,
    quantize: str | None,
    threads: int | None,
    **sampling: Any,
) -> None:
    """Talk to a language MODEL: a GGUF file, a folder, a Hugging Face name or a saved model.

    Without --prompt, each line of standard input is a turn.
    """
    model = llm.load(source, threads, context, quantize=quantize)
    session, messages = model.session(), [{"role": "system", "content": system}] if system else []
    for turn in _turns() if prompt is None else [prompt]:
        asked, answer = [*messages, {"role": "user", "content": turn}], ""
        try:
            for piece in model.generate(asked, session=session, **sampling):
                click.echo(_printable(piece), nl=False)
                answer += piece
        finally:
            click.echo()
        messages = [*asked, {"role": "assistant", "content": answer}]


def _turns() -> Iterator[str]:
    with suppress(EOFError):
        while True:
            try:
                line = input("> " if sys.stdin.isatty() else "")
            except UnicodeError as error:
                raise DlcompError(f"cannot read standard input: {error}") from None
            if line := line.strip().removeprefix("\ufeff"):
                yield line


def _printable(text: str) -> str:
    """A model's words must not steer the terminal."""
    return "".join(x for x in text if x in "\n\t" or not (x < " " or "\x7f" <= x <= "\x9f"))
