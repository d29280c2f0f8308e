"""`unrain models`."""

from typing import Annotated

from typer import Option

from unrain.cli import options


def command(
    as_json: Annotated[bool, Option("--json", help="Print each model's whole card.")] = False,
    _verbose: options.Verbose = False,
) -> None:
    """List the shipped models."""
    import msgspec

    from unrain.runtime.card import SHIPPED, list_bundled_models, read_card

    cards = {name: read_card(SHIPPED / name) for name in list_bundled_models()}
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(cards)).decode())
        return
    for name, card in cards.items():
        model_spec = card.model_spec
        input_description = (
            f"{model_spec.frame_count} frames" if model_spec.frame_count > 1 else "one picture"
        )
        hours = sum(stage.core_hours for stage in card.training_stages)
        print(
            f"{name}: sees {input_description}, {card.parameter_count:,} parameters, "
            f"{hours:.1f} core-hours"
        )
        for score, value in card.scores.items():
            print(f"  {score}: {value:g}")
