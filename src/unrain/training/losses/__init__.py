"""Loss functions, and the objective that sums them."""
