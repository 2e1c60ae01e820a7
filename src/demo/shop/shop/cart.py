"""A shopping cart. Every amount is in cents."""

SHIPPING = 495
FREE_SHIPPING_FROM = 5000


class Cart:
    def __init__(self) -> None:
        self._lines: dict[str, tuple[int, int]] = {}

    def add(self, product: str, price: int, quantity: int = 1) -> None:
        """Put more of a product into the cart."""
        self._lines[product] = (price, quantity)

    def remove(self, product: str) -> None:
        del self._lines[product]

    def subtotal(self) -> int:
        return sum(price * quantity for price, quantity in self._lines.values())

    def total(self) -> int:
        subtotal = self.subtotal()
        if subtotal == 0 or subtotal >= FREE_SHIPPING_FROM:
            return subtotal
        return subtotal + SHIPPING
