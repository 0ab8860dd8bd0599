"""Pure maths on tensors and arrays, with its compiled kernels."""
