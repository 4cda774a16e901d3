"""`inspect`, `verify` and `bench`, with their inputs and drawings."""
