"""Handing each item of a stream to whoever has asked for it."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Subscribers(Generic[Item]):
    """They are called on the publisher's thread, so they must return at once."""

    def __init__(self) -> None:
        self._receivers: tuple[Callable[[Item], None], ...] = ()
        self._change = threading.Lock()

    def subscribe(self, receive: Callable[[Item], None]) -> Callable[[], None]:
        """Returns the function that ends the subscription."""

        def unsubscribe() -> None:
            with self._change:
                self._receivers = tuple(other for other in self._receivers if other is not receive)

        with self._change:
            self._receivers += (receive,)
        return unsubscribe

    def publish(self, item: Item) -> None:
        for receive in self._receivers:
            receive(item)
