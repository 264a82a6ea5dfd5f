"""The sizes of the blocks in which large arrays are worked through."""

# Values that stay in a core's cache, and are enough to be worth a call or a thread.
SMALL_BLOCK = 2**17
# Values for work that has a cost per block, as a transform or a network has: 16 MB in float64.
LARGE_BLOCK = 2**21
# Rows of a table: enough to keep a matrix product efficient, and to see how the table is laid out.
BLOCK_ROWS = 4096
# Rows that give a column's median and spread to a tenth. Odd, so that the median is one of them.
SAMPLE_ROWS = 255
