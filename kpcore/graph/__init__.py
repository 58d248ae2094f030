"""Values, the operator table and autodiff. No Vulkan here."""

from kpcore.graph import elementwise, movement, products, recurrence, weights
from kpcore.graph.value import OPERATORS

OPERATORS.update(elementwise.TABLE | movement.TABLE | products.TABLE | recurrence.TABLE)
OPERATORS.update(weights.TABLE)
