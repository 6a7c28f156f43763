"""Memory, and the arrays of this and other libraries."""
