"""In-place writes that an exporter loses, refuses or turns into ScatterND."""
