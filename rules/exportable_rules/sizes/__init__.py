"""Python that computes with a size, which an export turns into a constant."""
