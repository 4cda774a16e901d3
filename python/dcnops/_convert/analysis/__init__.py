"""Finds out what part of a graph computes, however it is spelled, by following single elements.

`normal` reads each node in one spelling. `indexing` tells which elements a node reads for a given
element of its result, and `lineage` follows that through any chain of nodes. A few such probes
give a tensor's layout, at a cost that does not grow with its size. `views` turns the layout back
into nodes, and `check` compares the outcome with the original.
"""
