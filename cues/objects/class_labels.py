"""Cues C and S: a 25-dimensional text embedding of the name of each pixel's class."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ...core.pretrained import load_once, load_weights, using_transformers
from .class_tables import BACKGROUND, TableCue, shipped_sizes, spellings

_WIDTH = 25


@dataclass(frozen=True)
class InstanceLabels(TableCue):
    """The embedded class name of each detected object."""

    letter = "C"
    name = "instance-labels"
    version = 1

    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    glove: str | None = None  # glove.twitter.27B.25d.txt, in the text encoder's place
    ablation: Literal["raw", "random"] | None = None  # the class's number, or a vector of noise

    @property
    def channels(self) -> int:
        return 1 if self.ablation == "raw" else _WIDTH

    def stand_ins(self) -> dict[str, Any]:
        return super().stand_ins() | {"text_encoder": InstanceLabels.text_encoder, "glove": None}

    def table(self, classes: list[str]) -> dict[str, Array]:
        own = [spellings(name)[0] for name in classes if spellings(name)]
        names = list(dict.fromkeys([BACKGROUND, *own, *shipped_sizes()]))
        if self.ablation == "raw":
            return {name: np.array([number]) for number, name in enumerate(names)}
        if self.glove:
            table = _glove_vectors(Path(self.glove), names)
        else:
            table = dict(zip(names, _embed_names(self.text_encoder, tuple(names)), strict=True))
        if self.ablation == "random":
            vectors = np.array(list(table.values()))
            noise = np.random.RandomState(0).normal(
                vectors.mean(), vectors.std(), (len(names), _WIDTH)
            )
            return dict(zip(names, noise, strict=True))
        return table


@dataclass(frozen=True)
class SceneLabels(InstanceLabels):
    """The embedded class name of each pixel, from a semantic segmentation."""

    letter = "S"
    name = "scene-labels"
    is_semantic = True

    segmenter: str = "openmmlab/upernet-convnext-tiny"  # ADE20K's 150 classes


def _glove_vectors(path: Path, names: list[str]) -> dict[str, Array]:
    """Read each name's vector. For a name such as "coffee table", it is the sum of its words'."""
    wanted = {word.encode() for name in names for word in name.split()}
    vectors = {}
    fix = "Pass --glove the file glove.twitter.27B.25d.txt from GloVe's Twitter vectors."
    with path.open("rb") as file:  # a million lines, of which we need a few hundred
        for line in file:
            word, *rest = line.removeprefix(b"\xef\xbb\xbf").split(maxsplit=1) or [b""]
            if word in wanted:
                try:
                    vectors[word.decode()] = np.array(b"".join(rest).split(), float).reshape(_WIDTH)
                except ValueError:
                    problem = f"The vector of {word.decode()!r} in {path} is not {_WIDTH} numbers."
                    raise DepthcueError(problem, fix) from None
    if BACKGROUND not in vectors:
        raise DepthcueError(f"{path} has no vector for the word {BACKGROUND!r}.", fix)
    known = {name: [vectors[word] for word in name.split() if word in vectors] for name in names}
    return {name: np.sum(found, axis=0) for name, found in known.items() if found}


@load_once
def _embed_names(encoder: str, names: tuple[str, ...]) -> Array:
    """Return names x 25: the mean of each name's token embeddings, reduced by PCA.

    It stays on the CPU: its values are part of the fingerprint, which no device may change.
    """
    with using_transformers(encoder, "pass word vectors with --glove FILE") as library:
        tokenizer = library.AutoTokenizer.from_pretrained(encoder, trust_remote_code=False)
        network = load_weights(library.AutoModel, encoder)
    tokens = tokenizer(list(names), padding=True, return_tensors="pt")
    vectors = (network(**tokens)[0] * tokens["attention_mask"][..., None]).sum(1).double().numpy()
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    directions, strengths, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    components = (directions * strengths)[:, :_WIDTH]
    # Signs and last digits vary between machines, and would change the fingerprint.
    return np.asarray(np.round(components * np.sign((components**3).sum(0)), 2) + 0.0)
