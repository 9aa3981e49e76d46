"""Tables from a stored model, or from any column of labels."""

from ._markers import markers
from ._splits import splits
from ._transforms import transforms

__all__ = ["markers", "splits", "transforms"]
