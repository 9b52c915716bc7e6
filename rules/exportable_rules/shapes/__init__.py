"""Operations whose result has a rank that the exporter cannot tell."""
