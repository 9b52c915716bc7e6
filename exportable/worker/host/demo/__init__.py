"""For `init`: watches a demo call its model, and rehearses the export script that is written from that."""
