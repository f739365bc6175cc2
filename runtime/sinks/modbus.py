"""Modbus TCP, through pymodbus. Unit 1 is the first camera."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from cil.runtime.cameras.camera import Camera
from cil.runtime.errors import CilError, needs_extra
from cil.runtime.sinks.handshake import REGISTERS, Coils, Handshake

_COILS, _DISCRETE_INPUTS = (1, 5, 15), 2  # function codes


class ModbusSink:
    """It runs in the event loop that starts it."""

    def __init__(self, cameras: Sequence[Camera], port: int) -> None:
        with needs_extra("modbus", "Modbus TCP"):
            import pymodbus  # noqa: F401
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log each request to a wrong unit
        self.port = port
        self._handshakes = [Handshake(camera) for camera in cameras]
        self._server: Any = None

    async def start(self, host: str) -> None:
        from pymodbus.server import ModbusTcpServer

        devices = [_device(unit, handshake) for unit, handshake in enumerate(self._handshakes, 1)]
        self._server = ModbusTcpServer(devices, address=(host, self.port))
        if not await self._server.listen():
            cause = "It is in use" + ", or this user may not take a port below 1024" * (self.port < 1024)
            raise CilError(f"Cannot listen for Modbus on {host} port {self.port}. {cause}. Choose another --modbus.")
        self.port = self._server.transport.sockets[0].getsockname()[1]

    async def stop(self) -> None:
        await self._server.shutdown()


def _device(unit: int, handshake: Handshake) -> Any:
    from pymodbus.simulator import DataType, SimData, SimDevice

    coils, inputs = ([SimData(0, values=[False] * 16, datatype=DataType.BITS)] for _ in range(2))
    holding, registers = ([SimData(0, count=REGISTERS, datatype=DataType.REGISTERS)] for _ in range(2))
    return SimDevice(unit, simdata=(coils, inputs, holding, registers), action=partial(_serve, handshake))


async def _serve(
    handshake: Handshake, function: int, _start: int, address: int, _count: int, table: list[int], written: Any
) -> Any:
    """pymodbus calls it before each access. Some PLCs read only holding registers, so those repeat the inputs."""
    from pymodbus.constants import ExcCodes

    if function in _COILS:
        if written and address < len(Coils._fields):
            handshake.write(address, written)
    elif written:
        return ExcCodes.ILLEGAL_ADDRESS
    elif function == _DISCRETE_INPUTS:
        table[0] = handshake.status()
    else:
        table[:REGISTERS] = handshake.registers()
    return None
