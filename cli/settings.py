"""`depthcue settings`."""

from typing import Annotated

from typer import Option

from .output import JsonFlag, print_json, print_records
from .training import Model


def settings(
    model: Model = None,
    recipe: Annotated[
        str | None, Option(help="The recipe to show. The default is the same as for `train`.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """List the settings that `train --set` can change, with their values in a recipe."""
    from ..models.catalogue import DEFAULT_MODEL
    from ..training import make_recipe
    from ..training.recipe_selection import default_recipe

    model = model or DEFAULT_MODEL
    name = recipe or default_recipe(model, None)
    chosen = make_recipe(model, name)
    shown = chosen.with_settings({"loss": chosen.loss})
    rows = [
        {"setting": f.name, "value": v, "meaning": f.doc} for f, v in shown.declarations.items()
    ]
    print_json(rows) if json else print_records(f"Model {model}, recipe {name}", rows)
