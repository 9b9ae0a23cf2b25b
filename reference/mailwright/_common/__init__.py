"""What every other package may use: records, config, errors, taint and safe text."""
