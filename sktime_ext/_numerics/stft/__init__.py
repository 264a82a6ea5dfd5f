"""Short-time Fourier transforms, mel bands and the sliding DFT."""
