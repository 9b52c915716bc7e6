"""Recurrent layers, whose length an exporter freezes and whose packed sequences it cannot follow."""
