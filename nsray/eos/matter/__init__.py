"""The knot representation of an equation of state, table cleaning, crusts and surfaces."""
