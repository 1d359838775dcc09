"""Names for values that their libraries leave untyped."""

from collections.abc import Mapping
from typing import Any

# A PyTensor variable, or an array or number that PyTensor takes for one.
type Graph = Any
# A node of a PyTensor graph.
type Node = Any
# A raw pointer in a kernel, as to the vector that `kernels.pack` made.
type Address = Any
# In a kernel, a vector of `lanes.LANES` numbers.
type Vector = Any
# What numba hands to code that emits LLVM instructions: its contexts, builders, types and values.
type Llvm = Any
# A builder's keyword options, as a fit stores them.
type Options = Mapping[str, Any]
