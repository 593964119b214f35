"""The reader of text tables, as typed by hand or exported by programs and spreadsheets."""
