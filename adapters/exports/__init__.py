"""Reading the files that historians, labs and spreadsheets export. `adapters.history` is the way in."""
