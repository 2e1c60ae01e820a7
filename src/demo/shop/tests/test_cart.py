import unittest

from shop.cart import Cart


class CartTest(unittest.TestCase):
    def test_an_empty_cart_costs_nothing(self):
        self.assertEqual(Cart().total(), 0)

    def test_small_orders_pay_for_shipping(self):
        cart = Cart()
        cart.add("mug", 1200, quantity=2)
        self.assertEqual(cart.total(), 2895)

    def test_removing_a_product_lowers_the_subtotal(self):
        cart = Cart()
        cart.add("mug", 1200)
        cart.add("tea", 600)
        cart.remove("mug")
        self.assertEqual(cart.subtotal(), 600)
