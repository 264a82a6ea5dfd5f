"""Features of whole series: pooled HiPPO-LegT filters, and summaries of each channel."""
