"""The registry of models. To add one, list its architecture and recipe presets in `MODELS`."""

from .architectures import adabins, binsformer, bts, custom, dino, dpt, pix2pix, transformers
from .architectures.presets import Preset
from .base import Architecture

DEFAULT_MODEL = "dino"
MODELS: dict[str, tuple[Architecture, dict[str, Preset]]] = {
    "dino": (dino.Dino(), dino.PRESETS),
    "dpt": (dpt.Dpt(), dpt.PRESETS),
    "pix2pix": (pix2pix.Pix2pix(), pix2pix.PRESETS),
    "bts": (bts.Bts(), bts.PRESETS),
    "adabins": (adabins.AdaBins(), adabins.PRESETS),
    "binsformer": (binsformer.BinsFormer(), binsformer.PRESETS),
    "bfn": (binsformer.BinsFormer(), binsformer.BFN_PRESETS),
    "auty": (adabins.AUTY, adabins.AUTY_PRESETS),
    "auty-plain": (adabins.AUTY, adabins.PLAIN_PRESETS),
    "transformers": (transformers.TransformersArchitecture(), transformers.PRESETS),
    "custom": (custom.Custom(), custom.PRESETS),
}
ARCHITECTURES = {each.name: type(each) for each, _ in MODELS.values()}
