"""One model of a document, and its writer for each format."""
