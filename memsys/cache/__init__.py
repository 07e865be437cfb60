"""The L1 and the L2, and the accesses that go round them."""
