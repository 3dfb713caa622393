"""From a formula and a frame to numeric columns and factor codes, and the products on them."""
