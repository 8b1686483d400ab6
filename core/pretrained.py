"""Loading pretrained networks from the Hugging Face hub or a folder, without running their code."""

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
    """Cache a loader, with a lock so that several threads do not load the same network twice."""
    cached: Any = cache(load)

    @wraps(load)
    def locked(*arguments: Arguments.args, **named: Arguments.kwargs) -> Loaded:
        with _loading:
            loaded: Loaded = cached(*arguments, **named)
        return loaded

    return locked


def absolute_if_path(name: str) -> str:
    """Make `name` absolute if it is an existing path, so that workers can find it."""
    return str(Path(name).resolve()) if name and Path(name).exists() else name


@contextmanager
def using_transformers(name: str, alternative: str) -> Iterator[Any]:
    """Yield the `transformers` module, and turn its loading errors into `DepthcueError`.

    Args:
        name: The model that is being loaded: a hub id or a folder.
        alternative: What else the user could do, as a clause that ends the error message.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError) as error:
        suspect = "the name and the connection to huggingface.co"
        if Path(name).exists():
            suspect = "that the folder holds a complete model of the right kind"
        raise DepthcueError(
            f"Cannot load {name}: {first_line(error)}", f"Check {suspect}, or {alternative}."
        ) from None


def load_weights(model_class: Any, name: str, **options: Any) -> Any:
    """Load a frozen float32 network, and refuse it if any weight would be left random.

    Call it inside `using_transformers`. The `options` go to `model_class.from_pretrained`.
    """
    network, info = model_class.from_pretrained(
        name,
        dtype="float32",
        trust_remote_code=False,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # they are refused below, by name
        **options,
    )
    # Many checkpoints come without a pooler, and we use none.
    unloaded = [key for key in info["missing_keys"] if not key.startswith("pooler.")]
    if unloaded := sorted([*unloaded, *(key for key, *_ in info["mismatched_keys"])]):
        raise DepthcueError(
            f"The keys of {name} do not fit a {type(network).__name__}: {len(unloaded)} weights "
            f"are missing or have another shape, such as {unloaded[0]}.",
            "Use a model of that architecture, whose weights match its config.json.",
        )
    if getattr(network, "pooler", None):
        network.pooler = None
    return network.eval().requires_grad_(False)


def weights_digest(*networks: nn.Module) -> str:
    """Hash the networks' parameters by value, so that renaming or reordering them has no effect."""
    tensors = (p.detach().cpu().contiguous() for each in networks for p in each.parameters())
    parts = sorted(hashlib.sha256(tensor.numpy().data).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def file_digest(path: Path) -> str:
    """Return the first 12 hexadecimal digits of a file's SHA-256."""
    require_file(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
