"""What every rewrite shares: reading a graph, knowing its shapes, and editing it."""
