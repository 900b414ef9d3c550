"""Tests <spool/python.hpp> through bridge.cpp: with NumPy and, given --torch, with PyTorch."""

import sys
import unittest
import weakref

import bridge_module as bridge
import numpy as np
from numpy.testing import assert_array_equal

HAS_TORCH = "--torch" in sys.argv
if HAS_TORCH:
    import torch


class NumPy(unittest.TestCase):
    def test_arrays_cross_without_a_copy(self):
        for kind in ("f2", "f4", "f8", "i8", "?"):
            x = np.arange(24).astype(kind).reshape(2, 3, 4)
            for view in (x, x.T, x[:, 1:, ::2], np.broadcast_to(x[0, 0], (5, 4)), x[0, 0, 0, ...]):
                back = bridge.same(view)
                self.assertTrue(np.shares_memory(back, x))
                self.assertEqual(back.dtype, x.dtype)
                assert_array_equal(back, view)
        y, address = bridge.with_address(np.ones(3, "f4"))
        self.assertEqual(y.ctypes.data, address)

    def test_other_forms_are_copied(self):
        unaligned = np.frombuffer(b"\0" + np.arange(3.0).tobytes(), offset=1)
        for x in (
            np.arange(6.0).reshape(2, 3)[::-1, ::-1],
            np.arange(-2, 3, dtype="i2"),
            unaligned,
        ):
            assert_array_equal(bridge.same(x), x)
        self.assertEqual(bridge.same(np.zeros((0, 3))).shape, (0, 3))
        self.assertIsNone(bridge.same(None))

    def test_an_array_lives_as_long_as_it_is_borrowed(self):
        x = np.ones(3)
        watch, back = weakref.ref(x), bridge.same(x)
        del x
        self.assertIsNotNone(watch())
        del back
        self.assertIsNone(watch())

    def test_neither_side_changes_the_other(self):
        x = np.ones(1 << 17, "f4")
        y = bridge.plus(x, x)
        x[:] = 5
        assert_array_equal(y, 2)
        bridge.weight()[:] = 7
        assert_array_equal(bridge.weight(), 1)

    def test_results_can_be_written_apart(self):
        first, second = bridge.twice(np.ones(2))
        self.assertFalse(np.shares_memory(first, second))
        spread = bridge.spread(np.ones(2))
        spread[0] = 5
        assert_array_equal(spread, [5, 2, 2])

    def test_errors_are_exceptions(self):
        self.assertRaisesRegex(RuntimeError, r"\[2\].*\[3\]", bridge.plus, np.ones(2), np.ones(3))
        self.assertRaisesRegex(TypeError, "real floats", bridge.same, np.ones(2, "c8"))
        self.assertRaisesRegex(TypeError, "mask", bridge.same, np.ma.array([1.0], mask=True))
        self.assertRaises(TypeError, bridge.same, [1.0])


@unittest.skipUnless(HAS_TORCH, "needs --torch")
class PyTorch(unittest.TestCase):
    def test_tensors_cross_without_a_copy(self):
        for dtype in (
            torch.bfloat16,
            torch.half,
            torch.float,
            torch.double,
            torch.long,
            torch.bool,
        ):
            x = torch.arange(12).to(dtype).reshape(3, 4)[1:].T
            back = bridge.same(x)
            self.assertEqual((back.data_ptr(), back.dtype), (x.data_ptr(), dtype))
            self.assertTrue(torch.equal(back, x))
        y, address = bridge.with_address(torch.ones(3))
        self.assertEqual(y.data_ptr(), address)

    def test_a_result_is_of_the_kind_of_the_arguments(self):
        self.assertIsInstance(bridge.joined([np.ones(2, "f4"), torch.ones(2)]), torch.Tensor)
        self.assertIsInstance(bridge.same(np.ones(2)), np.ndarray)

    def test_a_gradient_is_not_dropped_silently(self):
        x = torch.ones(2, requires_grad=True)
        self.assertRaisesRegex(ValueError, "autograd.Function", bridge.same, x)

    def test_read_only_memory_stays_so(self):
        x = np.frombuffer(bytes(8), "f4")
        bridge.first(x, torch.ones(1)).add_(1)
        assert_array_equal(x, 0)

    def test_a_lazy_negation_counts(self):
        x = torch.tensor([1 + 2j]).conj().imag
        self.assertEqual(bridge.same(x).item(), -2)

    def test_the_example_refuses_an_input_that_has_changed(self):
        from snake import Snake

        x = 1 * torch.ones(2, 3, requires_grad=True)
        y = Snake(3)(x)
        x += 1
        self.assertRaisesRegex(RuntimeError, "inplace", y.sum().backward)


unittest.main(argv=sys.argv[:1])
