"""Tables, exports, comparisons and the HTML report."""
