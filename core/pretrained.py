"""Pretrained networks from the Hugging Face hub or a folder. Loading one runs none of its code."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import DepthcueError, first_line
from .files import require_file

if TYPE_CHECKING:
    from torch import nn


_loading = threading.RLock()


def load_once[**Arguments, Loaded](
    load: Callable[Arguments, Loaded],
) -> Callable[Arguments, Loaded]:
    """Load once a process, also where a worker has several threads."""
    cached: Any = cache(load)

    @wraps(load)
    def locked(*arguments: Arguments.args, **named: Arguments.kwargs) -> Loaded:
        with _loading:
            loaded: Loaded = cached(*arguments, **named)
        return loaded

    return locked


def absolute_if_path(name: str) -> str:
    """A path made absolute, so that workers and later commands find it; any other name as it is."""
    return str(Path(name).resolve()) if name and Path(name).exists() else name


@contextmanager
def using_transformers(name: str, alternative: str) -> Iterator[Any]:
    """Yields `transformers`, and turns its failures into errors that name the alternative."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError) as error:
        suspect = "the name and the connection to huggingface.co"
        if Path(name).exists():
            suspect = "that it is a whole model of the right kind"
        raise DepthcueError(
            f"Cannot load {name}: {first_line(error)}", f"Check {suspect}, or {alternative}."
        ) from None


def load_weights(kind: Any, name: str, **options: Any) -> Any:
    """Inside `using_transformers`: a frozen float32 network with no weight left random."""
    network, notes = kind.from_pretrained(
        name,
        dtype="float32",
        trust_remote_code=False,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # they are refused below, by name
        **options,
    )
    # Many checkpoints come without a pooler, and we use none.
    unfit = [key for key in notes["missing_keys"] if not key.startswith("pooler.")]
    if unfit := sorted([*unfit, *(key for key, *_ in notes["mismatched_keys"])]):
        raise DepthcueError(
            f"The keys of {name} do not fit a {type(network).__name__}: "
            f"{len(unfit)} weights are missing or of another shape, such as {unfit[0]}.",
            "Name a model of that kind, whose weights belong to its config.json.",
        )
    if getattr(network, "pooler", None):
        network.pooler = None
    return network.eval().requires_grad_(False)


def weights_digest(*networks: nn.Module) -> str:
    """Sorted by content, so that a release of a library may rename or reorder the weights."""
    tensors = (p.detach().cpu().contiguous() for each in networks for p in each.parameters())
    parts = sorted(hashlib.sha256(tensor.numpy().data).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def file_digest(path: Path) -> str:
    require_file(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
