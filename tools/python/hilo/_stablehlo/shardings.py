"""Shardings, as HLO writes them. Hilo runs such a module whole, but a dump of it keeps them."""

import math
from typing import Any

import numpy as np
from jaxlib import xla_client
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

REPLICATED = "{replicated}"


def _coordinates(mesh: Any, axis: Any) -> tuple[Any, int]:
    """Where each device lies along an axis of the mesh, or a part of one, and the size of that."""
    sizes = {x.name: x.size for x in map(sdy.MeshAxisAttr, mesh.axes)}
    all_axes = np.unravel_index(np.arange(math.prod(sizes.values())), list(sizes.values()))
    coordinates, size = all_axes[list(sizes).index(axis.name)], sizes[axis.name]
    if axis.sub_axis_info is None:
        return coordinates, size
    part = sdy.SubAxisInfoAttr(axis.sub_axis_info)
    return coordinates // (size // part.pre_size // part.size) % part.size, part.size


def _spell_on_mesh(sharding: Any, mesh: Any) -> str:
    """HLO lists the devices by the shard that they hold.

    On the mesh <["a"=2, "b"=2]>, the sharding [{"b"}, {}] is devices=[2,1,2]0,2,1,3. The last
    dimension counts the copies of each shard.
    """
    if not mesh.axes:
        return f"{{maximal device={mesh.device_ids[0]}}}" if mesh.device_ids else REPLICATED
    count = math.prod(sdy.MeshAxisAttr(x).size for x in mesh.axes)
    shard_of_device = np.zeros(count, int)
    shards = []
    for dimension in map(sdy.DimensionShardingAttr, sharding.dimension_shardings):
        shards.append(1)
        for axis in map(sdy.AxisRefAttr, dimension.axes):
            coordinates, size = _coordinates(mesh, axis)
            shard_of_device = shard_of_device * size + coordinates
            shards[-1] *= size
    copies = count // math.prod(shards)
    if copies == count:
        return REPLICATED
    devices = np.array(mesh.device_ids or range(count))[np.argsort(shard_of_device, kind="stable")]
    grid = ",".join(map(str, shards if copies == 1 else [*shards, copies]))
    suffix = "" if copies == 1 else " last_tile_dim_replicate"
    return f"{{devices=[{grid}]{','.join(map(str, devices))}{suffix}}}"


def of_tuple(elements: list[str]) -> str:
    return "{" + ", ".join(elements) + "}"


class Shardings:
    """Spells those of one module. With one partition they say nothing, and are left out."""

    def __init__(self, symbols: Any, partitions: int) -> None:
        self._symbols = symbols
        self._are_kept = partitions > 1

    def among(self, attributes: dict[str, Any]) -> str | None:
        """That of an operation, an argument or a result."""
        return self.spell(attributes.get("mhlo.sharding", attributes.get("sdy.sharding")))

    def spell(self, attribute: Any) -> str | None:
        if attribute is None or not self._are_kept:
            return None
        if isinstance(attribute, ir.StringAttr):
            if attribute.value_bytes.startswith(b"{"):
                return str(attribute.value)
            proto = xla_client.OpSharding()
            proto.ParseFromString(attribute.value_bytes)
            return str(xla_client.HloSharding.from_proto(proto))
        if sdy.TensorShardingPerValueAttr.isinstance(attribute):
            each = [self._spell_one(x) for x in sdy.TensorShardingPerValueAttr(attribute).shardings]
            return each[0] if len(each) == 1 else of_tuple(each)
        return self._spell_one(attribute)

    def _spell_one(self, attribute: Any) -> str:
        sharding = sdy.TensorShardingAttr(attribute)
        mesh = sharding.mesh_or_ref
        if not sdy.MeshAttr.isinstance(mesh):
            mesh = self._symbols[ir.FlatSymbolRefAttr(mesh).value].attributes["mesh"]
        return _spell_on_mesh(sharding, sdy.MeshAttr(mesh))
