"""A loaded network: the interface through which the pipeline runs inference."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from gaitway_models.errors import UserError

if TYPE_CHECKING:  # the runtime module must disable telemetry before this import
    from onnxruntime import InferenceSession

type Arrays = dict[str, NDArray[Any]]


class DeviceError(UserError):
    """The requested device cannot be used."""


class Model:
    """One loaded network, with the names of its inputs and outputs. Thread-safe."""

    def __init__(self, session: InferenceSession, concurrency: int = 1) -> None:
        self._session = session
        self._executor = ThreadPoolExecutor(concurrency) if concurrency > 1 else None
        self.inputs: list[str] = [node.name for node in session.get_inputs()]
        self.outputs: list[str] = [node.name for node in session.get_outputs()]

    def run_batch(self, inputs: Arrays) -> Arrays:
        """Run the network, and return all of its outputs by name."""
        return dict(zip(self.outputs, self._session.run(self.outputs, inputs), strict=True))

    def submit_items(self, items: Iterable[NDArray[Any]]) -> list[Callable[[], Arrays]]:
        """Submit `items`, which have no batch axis, to a network with one input.

        Returns:
            For each item, a function that waits for its outputs.
        """
        if self._executor is None:
            return [partial(self._run_item, item) for item in items]
        return [self._executor.submit(self._run_item, item).result for item in items]

    def _run_item(self, item: NDArray[Any]) -> Arrays:
        return self._get_item(self.run_batch({self.inputs[0]: item[None]}), 0)

    @staticmethod
    def _get_item(outputs: Arrays, index: int) -> Arrays:
        return {name: batch[index] for name, batch in outputs.items()}
