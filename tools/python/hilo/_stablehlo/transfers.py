"""The rules for transfers to the host or another device. The tools print these, and run none."""

from typing import Any

from hilo._stablehlo.collectives import channel_of
from hilo._stablehlo.hlo_text import array_shape, quoted, spell, tuple_shape, tuple_unless_single
from hilo._stablehlo.operation import Operation, Results, Rule

_CONTEXT = array_shape("u32")


def _infeed(op: Operation) -> Results:
    *arrays, token = op.shapes
    op.take("layout")  # That of the host's memory.
    config = quoted(op.value("infeed_config", ""))
    shapes = [tuple_shape(arrays), token]
    fed = op.step("infeed", tuple_shape(shapes), op.operands, infeed_config=config)
    data, order = op.computation.unpack(op.origin, fed, shapes)
    return [*op.computation.unpack(op.origin, data, arrays), order]


def _outfeed(op: Operation) -> Results:
    *arrays, token = op.operands
    data = op.computation.pack(op.origin, arrays)
    config = quoted(op.value("outfeed_config", ""))
    return op.emit("outfeed", [data, token], outfeed_shape=data.shape.text, outfeed_config=config)


def _link(op: Operation) -> dict[str, Any]:
    """What the two halves of a send or a recv both say."""
    if pairs := op.integers("source_target_pairs"):
        op.frontend["_xla_send_recv_source_target_pairs"] = spell(pairs)
    return {
        "channel_id": channel_of(op),
        "is_host_transfer": op.value("is_host_transfer") or None,
        "frontend_attributes": op.annotations()["frontend_attributes"],
    }


def _send(op: Operation) -> Results:
    *arrays, token = op.operands
    data, link = op.computation.pack_unless_single(op.origin, arrays), _link(op)
    started = op.step(
        "send", tuple_shape([data.shape, _CONTEXT, token.shape]), [data, token], **link
    )
    return [op.step("send-done", token.shape, [started], **link)]


def _recv(op: Operation) -> Results:
    *arrays, token = op.shapes
    shape, link = tuple_unless_single(arrays), _link(op)
    started = op.step("recv", tuple_shape([shape, _CONTEXT, token]), op.operands, **link)
    done = op.step("recv-done", tuple_shape([shape, token]), [started], **link)
    data, order = op.computation.unpack(op.origin, done, [shape, token])
    return [
        *([data] if len(arrays) == 1 else op.computation.unpack(op.origin, data, arrays)),
        order,
    ]


RULES: dict[str, Rule] = {
    "stablehlo.infeed": _infeed,
    "stablehlo.outfeed": _outfeed,
    "stablehlo.recv": _recv,
    "stablehlo.send": _send,
}
