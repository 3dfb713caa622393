"""What every other package uses: errors, text, notes, tables and documents."""
