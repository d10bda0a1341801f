"""What every page of the proof center is made of: scope, lists, forms and charts."""
