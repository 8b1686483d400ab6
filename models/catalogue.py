"""The models by name. A new model needs one line in `MODELS`."""

from . import adabins, binsformer, bts, custom, dino, dpt, pix2pix, released
from .base import Architecture
from .presets import Preset

DEFAULT_MODEL = "dino"
MODELS: dict[str, tuple[Architecture, dict[str, Preset]]] = {
    "dino": (dino.Dino(), dino.PRESETS),
    "dpt": (dpt.Dpt(), dpt.PRESETS),
    "pix2pix": (pix2pix.Pix2pix(), pix2pix.PRESETS),
    "bts": (bts.Bts(), bts.PRESETS),
    "adabins": (adabins.AdaBins(), adabins.PRESETS),
    "binsformer": (binsformer.BinsFormer(), binsformer.PRESETS),
    "bfn": (binsformer.BinsFormer(), binsformer.FROM_SCRATCH),
    "auty": (adabins.AUTY, adabins.AUTY_PRESETS),
    "auty-plain": (adabins.AUTY, adabins.PLAIN_PRESETS),
    "transformers": (released.Released(), released.PRESETS),
    "custom": (custom.Custom(), custom.PRESETS),
}
ARCHITECTURES = {each.name: type(each) for each, _ in MODELS.values()}
