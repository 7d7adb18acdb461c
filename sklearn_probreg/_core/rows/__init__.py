"""Reading rows, block by block, into mergeable moments."""
