"""Makes results from the library's fields. They have the names and forms of the JSON, except where noted here."""

from typing import Any

from . import _results
from ._decoder import Decoder


def make_record(kind: str, fields: dict[str, Any]) -> Any:
    if kind == "Reason":
        return fields["name"], fields["reason"]
    if kind in ("ConvertResult", "SaveResult"):
        fields |= {key: dict(fields[key]) for key in ("kept", "lost") if key in fields}
    elif kind == "InspectResult":
        fields |= {"chain": fields["bases"], "bases": [base.path for base in fields["bases"]]}
    elif kind == "Problem":
        fields["file"] = fields["file"] or None
    return getattr(_results, kind)(**fields)


def decode_tree(node: Any) -> Any:
    return Decoder().value(node)
